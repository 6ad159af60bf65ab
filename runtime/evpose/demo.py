"""A few simulated seconds of someone moving before two cameras, with the true poses."""

from pathlib import Path

_ASSETS = Path(__file__).parent / "assets"

RIG = _ASSETS / "demo.yaml"
RECORDINGS = (_ASSETS / "demo.cam0.npz", _ASSETS / "demo.cam1.npz")
