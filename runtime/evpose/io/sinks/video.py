"""A run as a film: each camera's events under the skeletons, and the people in 3D."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw

from evpose._util.files import PathLike
from evpose.io.sinks import drawing
from evpose.io.sinks.base import FileSink, Stream, headline
from evpose.io.sinks.recent import RecentEvents
from evpose.pose import Pose
from evpose.tracker import Tracker

# The container, the codec, its pixels, frames a second, and each panel's height.
_FORMATS = {".mp4": ("mp4", "libx264", "yuv420p", 25, 360), ".gif": ("gif", "gif", "rgb8", 20, 260)}
# In fragments, so that a film which is cut short still plays.
_FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}


class VideoSink(FileSink):
    def __init__(self, path: PathLike, tracker: Tracker, overwrite: bool) -> None:
        super().__init__(path, tracker, overwrite)
        container, codec, pixels, self._rate_hz, self._height = _FORMATS[Path(path).suffix.lower()]
        self._recent: dict[int, RecentEvents] = defaultdict(RecentEvents)
        self._stage: drawing.Stage | None = None
        self._met_someone = False
        self._bytes: Any = Stream(self._file)
        self._container = av.open(
            self._bytes, "w", container, _FRAGMENTED if container == "mp4" else {}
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
        if self._stage is None or (pose.people and not self._met_someone):
            self._stage = drawing.Stage(self._tracker.cameras, self._tracker.up)
            self._met_someone = bool(pose.people)
        self._first_us = pose.t_us if self._first_us is None else self._first_us
        number = (pose.t_us - self._first_us) * self._rate_hz // 10**6
        if number < self._frames:
            return
        image, codec = self._draw(pose, self._stage), self._stream.cctx
        if not self._frames:
            codec.width, codec.height, codec.pix_fmt = *image.size, self._pixel_format
        frame = av.VideoFrame.from_image(image)
        frame.pts, self._frames = number, number + 1
        self._container.mux(self._stream.encode(frame))
        self._bytes.commit()

    def _draw(self, pose: Pose, stage: drawing.Stage) -> Image.Image:
        cameras, size = self._tracker.cameras, self._height // 16
        panels = []
        for index, camera in enumerate(cameras):
            events = self._recent[index].before(pose.t_us)
            panels.append(drawing.draw_camera(events, camera.size, pose, index, self._height))
            if len(cameras) > 2:
                pen = ImageDraw.Draw(panels[-1])
                pen.rectangle((0, 0, panels[-1].width - 1, self._height - 1), None, drawing.FAINT)
                pen.text(
                    (8, self._height - 6),
                    f"camera {index}",
                    drawing.TEXT,
                    None,
                    "ld",
                    font_size=size,
                )
        panels.append(stage.draw(pose, self._height))
        ImageDraw.Draw(panels[-1]).text(
            (self._height - 8, 6),
            headline(pose),
            drawing.STATE_COLOURS[pose.state],
            anchor="ra",
            font_size=size,
        )
        image = drawing.grid(panels)
        ImageDraw.Draw(image).text((8, 6), self.caption, drawing.TEXT, font_size=size)
        return image

    def close(self) -> None:
        with closing(self._bytes), self._container:
            if self._frames:
                self._container.mux(self._stream.encode())
