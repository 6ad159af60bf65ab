"""The docs' figures, except those of training runs. `python -m benchmarks --help` lists them."""

import evpose  # noqa: F401  (it turns ONNX Runtime's telemetry off, and so has to come first)
