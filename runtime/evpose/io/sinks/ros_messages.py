"""A pose as standard ROS 2 messages, in plain dictionaries for the node and for MCAP alike."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from evpose.geometry.vertical import z_up_from
from evpose.pose import Pose
from evpose.skeleton import BONES, JOINTS
from evpose.tracker import Tracker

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
    """The poses and the markers list everyone, in the order of `Pose.people`.

    The TF frames `person/JOINT` are the first person's. Anyone else has `person_ID/JOINT`, and
    keeps those until they leave, also once they have become the first.
    """

    def __init__(self, tracker: Tracker, frame: str = "world") -> None:
        self._tracker, self._frame = tracker, frame
        self._diagnosed: tuple[object, ...] = ()
        self._marked = [0]
        self._with_own_frames: list[int] = []

    @cached_property
    def _rotation(self) -> np.ndarray:
        """First used for the first person, who may be what tells the Tracker which way is up."""
        return z_up_from(self._tracker.up)

    def __call__(
        self, pose: Pose, faults: Sequence[str] = (), counts: Mapping[str, int] | None = None
    ) -> dict[str, Message]:
        """The messages by their topic. Diagnostics go out once a second, and upon a change."""
        seconds, microseconds = divmod(pose.t_us, 10**6)
        header = {
            "stamp": {"sec": seconds, "nanosec": 1000 * microseconds},
            "frame_id": self._frame,
        }
        points = {int(person.id or 0): self._points(person) for person in pose.people}
        poses = [{"position": p, "orientation": _UPRIGHT} for ps in points.values() for p in ps]
        messages: dict[str, Message] = {
            POSES: {"header": header, "poses": poses},
            MARKERS: {"markers": self._markers(header, pose, points)},
        }
        if points:
            messages[TF] = {"transforms": self._transforms(header, points)}
        news = (pose.t_us // _DIAGNOSE_EVERY_US, pose.state, *points, *faults)
        if news != self._diagnosed:
            self._diagnosed = news
            messages[DIAGNOSTICS] = {"header": header, "status": [_status(pose, faults, counts)]}
        return messages

    def _points(self, person: Pose) -> list[Message]:
        assert person.xyz is not None
        return [{"x": x, "y": y, "z": z} for x, y, z in (person.xyz @ self._rotation.T).tolist()]

    def _markers(
        self, header: Message, pose: Pose, points: dict[int, list[Message]]
    ) -> list[Message]:
        states = dict(zip(points, (person.state for person in pose.people), strict=True))
        gone = [number for number in self._marked if number not in points]
        # While there is nobody, the last deletion is repeated.
        self._marked = list(points) or self._marked
        return [
            {
                "header": header,
                "ns": "evpose",
                "id": number,
                "type": _LINE_LIST,
                "action": _ADD if number in points else _DELETE,
                "pose": {"orientation": _UPRIGHT},
                "scale": {"x": 0.03},
                "color": dict(zip("rgba", _COLOURS[states.get(number, "absent")], strict=True)),
                "points": [points[number][j] for j in BONES.flat] if number in points else [],
            }
            for number in (*points, *gone)
        ]

    def _transforms(self, header: Message, points: dict[int, list[Message]]) -> list[Message]:
        first, *others = points
        self._with_own_frames = list(points) if first in self._with_own_frames else others
        names = {"person": first} | {f"person_{number}": number for number in self._with_own_frames}
        return [
            {
                "header": header,
                "child_frame_id": f"{name}/{joint}",
                "transform": {"translation": point, "rotation": _UPRIGHT},
            }
            for name, number in names.items()
            for joint, point in zip(JOINTS, points[number], strict=True)
        ]


def _status(pose: Pose, faults: Sequence[str], counts: Mapping[str, int] | None) -> Message:
    values = {
        "state": pose.state,
        "least confidence": f"{min(p.confidence.min() for p in (pose, *pose.others)):.2f}",
        **(counts or {}),
        "people": len(pose.people),
        "ids": " ".join(str(person.id) for person in pose.people),
    }
    return {
        "level": _WARN if faults else _OK,
        "name": "evpose",
        "message": "; ".join(faults) or pose.state,
        "values": [{"key": key, "value": str(value)} for key, value in values.items()],
    }
