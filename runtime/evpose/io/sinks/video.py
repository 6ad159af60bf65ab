"""A run as a film: each camera's events under the skeleton, and the pose in 3D."""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from evpose._util.files import PathLike, create
from evpose.geometry.camera import Camera
from evpose.io.sinks import drawing
from evpose.io.sinks.base import Sink
from evpose.io.sinks.recent import RecentEvents
from evpose.pose import Pose

# The container, the codec, its pixels, frames a second, and the picture's height.
_FORMATS = {".mp4": ("mp4", "libx264", "yuv420p", 25, 360), ".gif": ("gif", "gif", "rgb8", 20, 260)}
# In fragments, so that a film which is cut short still plays.
_FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}


class VideoSink(Sink):
    def __init__(self, path: PathLike, overwrite: bool, cameras: Sequence[Camera]) -> None:
        container, codec, pixels, self._rate_hz, self._height = _FORMATS[Path(path).suffix.lower()]
        self._cameras, self._stage = cameras, drawing.Stage(cameras)
        self._recent = [RecentEvents() for _ in cameras]
        self._file = create(path, overwrite)
        self._container = av.open(
            self._file, "w", container, _FRAGMENTED if container == "mp4" else {}
        )
        options = {"preset": "veryfast", "g": "25"} if container == "mp4" else {}
        stream = self._container.add_stream(codec, self._rate_hz, options)
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        self._pixel_format = pixels
        self._first_us: int | None = None
        self._frames = 0

    def see(self, camera: int, events: np.ndarray) -> None:
        self._recent[camera].add(events)

    def write(self, pose: Pose) -> None:
        self._first_us = pose.t_us if self._first_us is None else self._first_us
        number = (pose.t_us - self._first_us) * self._rate_hz // 10**6
        if number < self._frames:
            return
        image, stream = self._draw(pose), self._stream
        if not self._frames:
            stream.width, stream.height, stream.pix_fmt = *image.size, self._pixel_format
        frame = av.VideoFrame.from_image(image)
        frame.pts, self._frames = number, number + 1
        self._container.mux(stream.encode(frame))

    def _draw(self, pose: Pose) -> Image.Image:
        panels = [
            drawing.draw_view(
                recent.before(pose.t_us),
                camera.size,
                None if pose.pixels is None else pose.pixels[i],
                self._height,
            )
            for i, (camera, recent) in enumerate(zip(self._cameras, self._recent, strict=True))
        ]
        panels.append(self._stage.draw(pose.xyz, self._height))
        image = Image.fromarray(np.hstack([np.asarray(panel) for panel in panels]))
        pen, size = ImageDraw.Draw(image), self._height // 16
        pen.text(
            (image.width - 8, 6),
            pose.state,
            drawing.STATE_COLOURS[pose.state],
            anchor="ra",
            font_size=size,
        )
        pen.text((8, 6), self.caption, drawing.TEXT, font_size=size)
        return image

    def close(self) -> None:
        with self._file, self._container:
            if self._frames:
                self._container.mux(self._stream.encode())
