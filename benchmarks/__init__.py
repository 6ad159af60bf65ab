"""The docs' figures, except those of training runs. `python -m benchmarks --help` lists them."""
