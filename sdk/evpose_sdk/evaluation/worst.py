"""A picture of the frames that went worst."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from evpose._util.files import replacing
from evpose.frontend.event_queue import first_at_or_after
from evpose.io.sinks import drawing
from evpose.recording import LabelledRecording

_COLUMNS, _ROWS, _HEIGHT = 4, 3, 260
_SHOWN_EVENTS = 10_000


class WorstFrames:
    """Keeps one frame from each recording, since a bad frame's neighbours look the same."""

    def __init__(self) -> None:
        self._tiles: list[tuple[float, Image.Image]] = []

    def offer(
        self,
        name: str,
        recording: LabelledRecording,
        labels: np.ndarray,
        pixels: np.ndarray,
        errors: np.ndarray,
    ) -> None:
        if not len(labels):
            return
        means = np.nansum(errors, axis=1) / np.maximum(np.isfinite(errors).sum(axis=1), 1)
        row, events = means.argmax(), recording.events
        t_us = recording.label_t_us[labels[row]]
        end = first_at_or_after(events, 0, len(events), t_us)
        tile = drawing.draw_view(
            events[max(end - _SHOWN_EVENTS, 0) : end], recording.size, pixels[row], _HEIGHT
        )
        drawing.draw_skeleton(
            tile, recording.joints_px[labels[row]] * _HEIGHT / recording.size[1], (255, 230, 0)
        )
        ImageDraw.Draw(tile).text(
            (4, 4), f"{name}, {t_us / 1e6:.2f} s: {means[row]:.1f} px (label in yellow)"
        )
        self._tiles = sorted([*self._tiles, (means[row], tile)], key=lambda pair: -pair[0])[
            : _COLUMNS * _ROWS
        ]

    def save(self, path: Path) -> None:
        width = max((tile.width for _, tile in self._tiles), default=1)
        rows = max(-(-len(self._tiles) // _COLUMNS), 1)
        sheet = Image.new("RGB", (_COLUMNS * width, rows * _HEIGHT))
        for index, (_, tile) in enumerate(self._tiles):
            sheet.paste(tile, (index % _COLUMNS * width, index // _COLUMNS * _HEIGHT))
        with replacing(path) as file:
            sheet.save(file, "png")
