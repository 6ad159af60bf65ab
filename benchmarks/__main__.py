import argparse
import importlib

from testbed.scenes import DATA

USUAL = ("speed", "accuracy", "crowds", "behaviour", "rigs", "readers", "paper_models", "commands")
ON_REQUEST = ("parity", "live", "soak", "gpu")

parser = argparse.ArgumentParser(
    "python -m benchmarks", description="Prints the tables in the docs."
)
parser.add_argument(
    "names", nargs="*", help=f"{', '.join(USUAL)} (the default), {', '.join(ON_REQUEST)}"
)
names = parser.parse_args().names or USUAL
if unknown := set(names) - {*USUAL, *ON_REQUEST}:
    parser.error(f"there is no benchmark called {unknown.pop()}")
if DATA is None and set(names) - {"live", "soak", "gpu"}:
    parser.error("set EVPOSE_DATA to the data folder that CONTRIBUTING.md describes")
for name in names:
    importlib.import_module(f"benchmarks.{name}").main()
