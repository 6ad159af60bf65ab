"""Live 3D human pose, in metres, from event cameras."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evpose.config import TrackerConfig as TrackerConfig
    from evpose.errors import CutOffWarning as CutOffWarning
    from evpose.errors import EvposeError as EvposeError
    from evpose.events import EVENT_DTYPE as EVENT_DTYPE
    from evpose.geometry.camera import Camera as Camera
    from evpose.geometry.rig import Rig as Rig
    from evpose.io.sinks import open_sink as open_sink
    from evpose.io.sources import open_source as open_source
    from evpose.live.background import Background as Background
    from evpose.pose import Pose as Pose
    from evpose.replay import track as track
    from evpose.skeleton import BONES as BONES
    from evpose.skeleton import JOINTS as JOINTS
    from evpose.tracker import Tracker as Tracker

# ONNX Runtime would report to Microsoft, and leave a device id in the user's home. It reads this
# as it is imported, in subprocesses too. After that, only its further events can be stopped.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if _onnxruntime := sys.modules.get("onnxruntime"):
    _onnxruntime.disable_telemetry_events()

# Loaded on first use, so that `--help` and the cameras' own processes do not wait for Numba.
_HOMES = {
    "BONES": "skeleton",
    "EVENT_DTYPE": "events",
    "JOINTS": "skeleton",
    "Background": "live.background",
    "Camera": "geometry.camera",
    "CutOffWarning": "errors",
    "EvposeError": "errors",
    "Pose": "pose",
    "Rig": "geometry.rig",
    "Tracker": "tracker",
    "TrackerConfig": "config",
    "open_sink": "io.sinks",
    "open_source": "io.sources",
    "track": "replay",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'evpose' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"evpose.{_HOMES[name]}"), name)
    return globals()[name]
