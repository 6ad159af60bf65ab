"""A pose as standard ROS 2 messages, in plain dictionaries for the node and for MCAP alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evpose.geometry.camera import Camera
from evpose.geometry.vertical import usual_up, z_up_from
from evpose.pose import Pose
from evpose.skeleton import BONES, JOINTS

Message = dict[str, Any]

POSES, TF, MARKERS, DIAGNOSTICS = "/evpose/poses", "/tf", "/evpose/markers", "/diagnostics"
TYPES = {
    POSES: "geometry_msgs/msg/PoseArray",
    TF: "tf2_msgs/msg/TFMessage",
    MARKERS: "visualization_msgs/msg/MarkerArray",
    DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
}

_UPRIGHT = {"x": 0.0, "y": 0.0, "z": 0.0, "w": 1.0}
_LINE_LIST, _ADD, _DELETE = 5, 0, 2
_OK, _WARN = b"\x00", b"\x01"
_COLOURS = {"tracked": (0.1, 0.8, 0.4, 1.0), "held": (1.0, 0.7, 0.1, 1.0), "absent": (0.0,) * 4}
_DIAGNOSE_EVERY_US = 1_000_000


class MessageMaker:
    def __init__(self, cameras: Sequence[Camera], frame: str = "world") -> None:
        self._rotation, self._frame = z_up_from(usual_up(cameras)), frame
        self._diagnosed: tuple[object, ...] = ()

    def __call__(
        self, pose: Pose, faults: Sequence[str] = (), counts: Mapping[str, int] | None = None
    ) -> dict[str, Message]:
        """The messages by their topic. Diagnostics go out once a second, and upon a change."""
        seconds, microseconds = divmod(pose.t_us, 10**6)
        header = {
            "stamp": {"sec": seconds, "nanosec": 1000 * microseconds},
            "frame_id": self._frame,
        }
        xyz = np.zeros((0, 3)) if pose.xyz is None else pose.xyz @ self._rotation.T
        points = [{"x": x, "y": y, "z": z} for x, y, z in xyz.tolist()]
        marker = {
            "header": header,
            "ns": "evpose",
            "type": _LINE_LIST,
            "action": _ADD if points else _DELETE,
            "pose": {"orientation": _UPRIGHT},
            "scale": {"x": 0.03},
            "color": dict(zip("rgba", _COLOURS[pose.state], strict=True)),
            "points": [points[joint] for joint in BONES.flat] if points else [],
        }
        messages: dict[str, Message] = {
            POSES: {
                "header": header,
                "poses": [{"position": p, "orientation": _UPRIGHT} for p in points],
            },
            MARKERS: {"markers": [marker]},
        }
        if points:
            messages[TF] = {
                "transforms": [
                    {
                        "header": header,
                        "child_frame_id": f"person/{joint}",
                        "transform": {"translation": point, "rotation": _UPRIGHT},
                    }
                    for joint, point in zip(JOINTS, points, strict=True)
                ]
            }
        news = (pose.t_us // _DIAGNOSE_EVERY_US, pose.state, *faults)
        if news != self._diagnosed:
            self._diagnosed = news
            values = {
                "state": pose.state,
                "least confidence": f"{pose.confidence.min():.2f}",
                **(counts or {}),
            }
            status = {
                "level": _WARN if faults else _OK,
                "name": "evpose",
                "message": "; ".join(faults) or pose.state,
                "values": [{"key": key, "value": str(value)} for key, value in values.items()],
            }
            messages[DIAGNOSTICS] = {"header": header, "status": [status]}
        return messages
