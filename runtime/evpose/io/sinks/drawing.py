"""Pictures of events and skeletons, for the viewer and for video."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from evpose.events import Size
from evpose.geometry.camera import Camera, meeting_point
from evpose.geometry.vertical import usual_up, z_up_from
from evpose.pose import Pose
from evpose.skeleton import BONES, JOINTS

Colour = tuple[int, int, int]

BACKGROUND, FAINT, TEXT = (0, 0, 0), (72, 72, 85), (255, 255, 255)
STATE_COLOURS = {"tracked": (72, 216, 85), "held": (252, 180, 0), "absent": (144, 144, 170)}

_OFF_AND_ON = np.array([(72, 108, 170), (216, 216, 255)], np.uint8)
_SIDES = {"left": (0, 216, 255), "right": (252, 108, 85)}
_CAMERA_DEPTH_M, _FLOOR_M = 0.3, 2


def _bone_colour(bone: np.ndarray) -> Colour:
    sides = {JOINTS[joint].partition("_")[0] for joint in bone}
    return _SIDES[sides.pop()] if len(sides) == 1 else STATE_COLOURS["tracked"]


BONE_COLOURS = [_bone_colour(bone) for bone in BONES]


def draw_view(
    events: np.ndarray, size: Size, pixels: np.ndarray | None, height: int
) -> Image.Image:
    """One camera's events, with the skeleton over them."""
    scale = min(height / size[1], 1)
    picture = np.zeros((int(size[1] * scale) + 1, int(size[0] * scale) + 1, 3), np.uint8)
    picture[(events["y"] * scale).astype(int), (events["x"] * scale).astype(int)] = _OFF_AND_ON[
        events["p"]
    ]
    image = Image.fromarray(picture[:-1, :-1])
    image = image.resize(
        (round(height * size[0] / size[1] / 2) * 2, height), Image.Resampling.NEAREST
    )
    if pixels is not None:
        draw_skeleton(image, (pixels + 0.5) * height / size[1])
    return image


def draw_camera(
    events: np.ndarray, size: Size, pose: Pose, camera: int, height: int
) -> Image.Image:
    """One camera's events, with everyone over them."""
    image = draw_view(events, size, None, height)
    for person in pose.people:
        if person.pixels is not None:
            _draw_person(
                image,
                (person.pixels[camera] + 0.5) * height / size[1],
                person,
                len(pose.people) > 1,
            )
    return image


def _draw_person(image: Image.Image, pixels: np.ndarray, person: Pose, named: bool) -> None:
    draw_skeleton(image, pixels)
    if named and (np.abs(pixels[0]) < 1e4).all():
        size, colour = image.height // 16, STATE_COLOURS[person.state]
        ImageDraw.Draw(image).text(
            (pixels[0, 0], pixels[0, 1] - 4), str(person.id), colour, anchor="mb", font_size=size
        )


def grid(panels: Sequence[Image.Image]) -> Image.Image:
    """Panels of one height: up to three in a row, or more in a grid that is about square."""
    columns = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    widths = [max(panel.width for panel in panels[column::columns]) for column in range(columns)]
    height = panels[0].height
    image = Image.new("RGB", (sum(widths), height * math.ceil(len(panels) / columns)), BACKGROUND)
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        left = sum(widths[:column]) + (widths[column] - panel.width) // 2
        image.paste(panel, (left, row * height))
    return image


def draw_skeleton(image: Image.Image, pixels: np.ndarray, colour: Colour | None = None) -> None:
    draw_lines(
        image,
        pixels[BONES],
        [colour] * len(BONES) if colour else BONE_COLOURS,
        max(image.height // 110, 1),
    )


def draw_lines(
    image: Image.Image, lines: np.ndarray, colours: Sequence[Colour], width: int
) -> None:
    pen = ImageDraw.Draw(image)
    for line, colour in zip(lines, colours, strict=True):
        if (np.abs(line) < 1e4).all():
            pen.line(line.ravel().tolist(), colour, width)


class Stage:
    """A rig's surroundings as line segments (n, 2, 3), with z up."""

    def __init__(self, cameras: Sequence[Camera], up: np.ndarray | None = None) -> None:
        self.rotation = z_up_from(usual_up(cameras) if up is None else up)
        centres = np.array([camera.centre for camera in cameras]) @ self.rotation.T
        self.frustums = np.concatenate([_frustum(camera) for camera in cameras]) @ self.rotation.T
        #: Where the cameras look.
        self.middle = self.rotation @ meeting_point(cameras)
        # A rig in its first camera's axes knows no floor, so one is drawn below where they look.
        if np.linalg.norm(centres, axis=1).min() > 1e-3 and -0.5 < self.middle[2] < 2.5:
            self.middle[2] = 1
        marks = np.arange(-_FLOOR_M, _FLOOR_M + 0.1, 0.5)
        rows = np.array([[[mark, -_FLOOR_M, 0], [mark, _FLOOR_M, 0]] for mark in marks])
        self.floor = np.concatenate([rows, rows[..., [1, 0, 2]]]) + self.middle - [0, 0, 1]
        offsets = centres - self.middle
        behind = offsets.mean(axis=0)
        if np.linalg.norm(behind[:2]) < 0.4 * np.linalg.norm(offsets, axis=1).mean():
            # The cameras are all round the room, or above it.
            behind = np.append(offsets[0, :2], 0) + np.array([1e-3, 0, 0])
            behind *= 1.2 * np.linalg.norm(offsets, axis=1).max() / np.linalg.norm(behind)
        away = behind[:2] / np.linalg.norm(behind[:2])
        #: A good place to look on from, behind and above the cameras.
        self.onlooker = self.middle + np.append(
            away + 0.35 * away[::-1] * [-1, 1], 0.45
        ) * np.linalg.norm(behind)

    def draw(self, pose: Pose | None, height: int, distance: float = 1.1) -> Image.Image:
        eye = Camera.guessed((height, height), 48).aimed(
            self.middle + (self.onlooker - self.middle) * distance, self.middle
        )
        image = Image.new("RGB", eye.size, BACKGROUND)
        draw_lines(image, eye.project(self.floor), [FAINT] * len(self.floor), 1)
        draw_lines(image, eye.project(self.frustums), [TEXT] * len(self.frustums), 1)
        people = pose.people if pose else ()
        for person in people:
            assert person.xyz is not None
            _draw_person(image, eye.project(person.xyz @ self.rotation.T), person, len(people) > 1)
        return image


def _frustum(camera: Camera) -> np.ndarray:
    rays = camera.rays(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * camera.size)
    corners = camera.centre + _CAMERA_DEPTH_M * rays
    ends = np.concatenate([np.roll(corners, 1, axis=0), [camera.centre] * 4])
    return np.stack([np.concatenate([corners, corners]), ends], axis=1)
