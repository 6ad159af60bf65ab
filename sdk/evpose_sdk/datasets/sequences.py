"""What the paper's lifter learns from: 2D keypoints, with the 3D pose in the camera's axes."""

from dataclasses import dataclass

import numpy as np

from evpose._util.files import PathLike, read_npz, replacing
from evpose.errors import SourceError
from evpose.geometry.camera import Camera
from evpose.skeleton import MIRROR
from evpose_sdk.sim import motion as body
from evpose_sdk.sim.mocap import MotionLibrary
from evpose_sdk.sim.variety import random_camera

Random = np.random.Generator

# By the number of joints: evpose's, HumanEva's and Human3.6M's.
_MIRRORS = {
    13: MIRROR.tolist(),
    15: [0, 1, 5, 6, 7, 2, 3, 4, 11, 12, 13, 8, 9, 10, 14],
    17: [0, 4, 5, 6, 1, 2, 3, 7, 8, 9, 10, 14, 15, 16, 11, 12, 13],
}
#: The nose, and then pairs of left and right.
COCO_MIRROR = np.array([0, *np.arange(1, 17).reshape(8, 2)[:, ::-1].ravel()])
_WINDOWS_A_DRAW = 8


@dataclass(frozen=True, eq=False)
class Sequence:
    #: (frames, joints, 2), from −1 to 1 across the image.
    keypoints: np.ndarray
    #: (frames, joints, 3), metres from the root.
    joints: np.ndarray
    action: str
    #: Whether the keypoints are COCO's 17, and not the same points as the joints.
    coco: bool = False

    @property
    def keypoint_mirror(self) -> np.ndarray:
        return COCO_MIRROR if self.coco else np.array(_MIRRORS[self.joints.shape[1]])

    @classmethod
    def seen_by(
        cls, camera: Camera, pixels: np.ndarray, xyz: np.ndarray, action: str, coco: bool = False
    ) -> "Sequence":
        root = xyz[:, [5, 6] if xyz.shape[1] == 13 else [0]].mean(axis=1, keepdims=True)
        keypoints = (2 * pixels - camera.size) / camera.size[0]
        return cls(
            keypoints.astype("f4"),
            ((xyz - root) @ camera.world_to_camera[:3, :3].T).astype("f4"),
            action,
            coco,
        )

    def windows(self, middles: np.ndarray, frames: int) -> np.ndarray:
        """Samples centred on some frames. At its ends, a sequence stands still."""
        joints = self.joints.shape[1]
        samples = np.empty(
            len(middles), [("input", "f4", (frames, joints, 2)), ("joints", "f4", (joints, 3))]
        )
        around = middles[:, None] + np.arange(frames) - frames // 2
        samples["input"] = self.keypoints[around.clip(0, len(self.joints) - 1)]
        samples["joints"] = self.joints[middles]
        return samples


def from_motion(library: MotionLibrary, views: int, rng: Random) -> list[Sequence]:
    """Each clip's 13 markers, as so many random cameras see them."""
    sequences = []
    for clip, action in zip(library.clips, library.actions, strict=True):
        for _ in range(views):
            camera = random_camera(rng)
            xyz = body.markers(body.placed(clip, np.zeros(2), rng.uniform(-np.pi, np.pi)))
            if camera.depth(xyz).min() > 1:
                sequences.append(Sequence.seen_by(camera, camera.project(xyz), xyz, action))
    return sequences


def save_sequences(path: PathLike, sequences: list[Sequence]) -> None:
    with replacing(path) as file:
        np.savez(
            file,
            lengths=[len(one.joints) for one in sequences],
            actions=[one.action for one in sequences],
            coco=any(one.coco for one in sequences),
            keypoints=np.concatenate([one.keypoints for one in sequences]),
            joints=np.concatenate([one.joints for one in sequences]),
        )


def load_sequences(path: PathLike, joints: int) -> list[Sequence]:
    stored = read_npz(path, ("lengths", "actions", "keypoints", "joints"))
    if (found := stored["joints"].shape[1]) != joints:
        raise SourceError(
            f"{path} has {found} joints, and the model {joints}. Train with --set "
            f"options.joints={found}."
        )
    ends = np.cumsum(stored["lengths"])[:-1]
    parts = (
        np.split(stored["keypoints"], ends),
        np.split(stored["joints"], ends),
        stored["actions"].tolist(),
    )
    return [
        Sequence(*fields, coco=bool(stored.get("coco", False)))
        for fields in zip(*parts, strict=True)
    ]


def draw_windows(
    sequences: list[Sequence], ends: np.ndarray, frames: int, vary: bool, rng: Random
) -> np.ndarray:
    """`ends` are the sequences' running lengths, so that every frame has the same chance."""
    sequence = sequences[np.searchsorted(ends, rng.integers(ends[-1]), "right")]
    samples = sequence.windows(rng.integers(len(sequence.joints), size=_WINDOWS_A_DRAW), frames)
    if vary and rng.random() < 0.5:
        mirror = _MIRRORS[sequence.joints.shape[1]]
        samples["input"] = samples["input"][:, :, sequence.keypoint_mirror] * [-1, 1]
        samples["joints"] = samples["joints"][:, mirror] * [-1, 1, 1]
    return samples
