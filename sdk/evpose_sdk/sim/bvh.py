"""Motion from BVH files, whose joints are named as in CMU's, Mixamo's or Blender's skeletons."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from evpose.errors import SourceError
from evpose_sdk.sim import motion as body

# Patterns in order of preference. # stands for the side, and > for the end of that joint's chain.
_NAMES = {
    "pelvis": ("hips?", "pelvis", "root"),
    "head": ("head",),
    "head_top": (">head",),
    "shoulder": ("#(up|upper)?arm", "#shldr", "#humerus", "#shoulder"),
    "elbow": ("#(fore|low|lower)arm", "#elbow", "#radius"),
    "wrist": ("#wrist", "#hand"),
    "fingers": (">#wrist", ">#hand"),
    "hip": ("#(up|upper)leg", "#thigh", "#femur", "#hip"),
    "knee": ("#(low|lower)?leg", "#knee", "#shin", "#calf", "#tibia"),
    "ankle": ("#ankle", "#foot"),
    "toe": ("#toes?(base)?", "#ball", ">#ankle", ">#foot"),
}
_LEG_M = 0.84  # BVH states no unit, so everyone is given legs of the usual length
_HAND_M = 0.1


@dataclass
class _Node:
    name: str
    parent: int
    offset: list[float] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)


def read_bvh(path: Path) -> tuple[np.ndarray, float]:
    """Return a motion, and its frames a second."""
    try:
        hierarchy, _, rest = path.read_text("utf-8-sig").partition("MOTION")
        nodes = _parse(hierarchy)
        period, *rows = rest.partition("Time:")[2].splitlines()
        values = np.loadtxt(rows, ndmin=2)
        if (
            values.shape[1] != sum(len(node.channels) for node in nodes)
            or not np.isfinite(values).all()
        ):
            raise ValueError("its frames do not hold one number for each channel")
        return _to_body(path, nodes, _positions(nodes, values)), 1 / float(period)
    except (ValueError, IndexError, ZeroDivisionError) as error:
        raise SourceError(f"{path} is not BVH in UTF-8, or is damaged: {error}") from error


def _parse(hierarchy: str) -> list[_Node]:
    nodes: list[_Node] = []
    open_nodes = [-1]
    for keyword, *words in filter(None, map(str.split, hierarchy.replace("{", "\n").splitlines())):
        if keyword in ("ROOT", "JOINT", "End"):
            name = re.sub(r".*:|bip0*1|[\W_]", "", "".join(words).lower())
            nodes.append(_Node(name, open_nodes[-1]))
            open_nodes.append(len(nodes) - 1)
        elif keyword == "OFFSET":
            nodes[-1].offset = [float(word) for word in words]
        elif keyword == "CHANNELS":
            nodes[-1].channels = words[1:]
        elif keyword == "}":
            open_nodes.pop()
    return nodes


def _positions(nodes: list[_Node], values: np.ndarray) -> np.ndarray:
    columns = iter(values.T)
    places, turns = np.zeros((len(values), len(nodes) + 1, 3)), {-1: Rotation.identity(len(values))}
    for index, node in enumerate(nodes):
        offset, turn = np.tile(node.offset, (len(values), 1)), turns[node.parent]
        for channel in node.channels:
            axis = "XYZ".index(channel[0].upper())
            if channel.lower().endswith("position"):
                offset[:, axis] = next(columns)
            else:
                turn = turn * Rotation.from_rotvec(
                    np.outer(next(columns), np.eye(3)[axis]), degrees=True
                )
        places[:, index] = places[:, node.parent] + turns[node.parent].apply(offset)
        turns[index] = turn
    return places


def _find(path: Path, nodes: list[_Node], joint: str) -> int:
    side, _, part = joint.partition("_") if joint.startswith(("left", "right")) else ("", "", joint)
    for pattern in _NAMES[part]:
        stem, sides = pattern.strip(">#"), f"({side}|{side[:1]})"
        for index, node in enumerate(nodes):
            if re.fullmatch(f"{sides}{stem}|{stem}{sides}", node.name):
                while (
                    pattern[0] == ">"
                    and index + 1 < len(nodes)
                    and nodes[index + 1].parent == index
                ):
                    index += 1
                return index
    raise SourceError(
        f"{path} has no joint that evpose knows as {joint}. Name its joints as Mixamo does."
    )


def _to_body(path: Path, nodes: list[_Node], places: np.ndarray) -> np.ndarray:
    found = [0 if j in ("spine", "neck") else _find(path, nodes, j) for j in body.BODY_JOINTS]
    motion = places[:, found]
    # Skeletons divide the back in many ways, so these two follow from the shoulders.
    motion[:, body.NECK] = motion[:, body.SHOULDERS].mean(axis=1)
    motion[:, body.SPINE] = (motion[:, body.NECK] + motion[:, body.PELVIS]) / 2
    lengths = np.linalg.norm(body.to_bones(motion), axis=-1)
    motion *= _LEG_M / np.median(lengths[:, body.KNEES] + lengths[:, body.ANKLES])
    wrists = motion[:, body.WRISTS]
    motion[:, body.FINGERS] = wrists + _HAND_M * body.unit(motion[:, body.FINGERS] - wrists)
    _, up_y, up_z = np.abs((motion[:, body.NECK] - motion[:, body.ANKLES[0]]).mean(axis=0))
    if up_y > up_z:
        motion = motion[..., [2, 0, 1]]
    return motion - [0, 0, np.percentile(motion[..., 2].min(axis=1), 10) - 0.03]
