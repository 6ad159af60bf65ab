"""The stages that each camera has to itself, from its events to surfaces and activity."""

from collections.abc import Sequence

import numpy as np

from evpose._util.timing import StageListener, untimed
from evpose._util.workers import WorkerPool
from evpose.config import TrackerConfig
from evpose.events import Size
from evpose.frontend.activity import ActivityDetector, empty_activity
from evpose.frontend.denoise import Denoiser
from evpose.frontend.raster import make_raster
from evpose.model.spec import InputSpec

#: Fewer events than this take less time than waking another thread does.
_WORTH_A_THREAD = 4000


class Frontend:
    def __init__(
        self, spec: InputSpec, sizes: Sequence[Size], pool: WorkerPool, config: TrackerConfig
    ) -> None:
        self.rasters = [make_raster(spec, size) for size in sizes]
        self.activity = empty_activity(sizes, config.activity)
        self._pool, self._totals = pool, self.activity.grids["total"]
        self._denoisers = [Denoiser(size, config.denoise) for size in sizes]
        self._detectors = [
            ActivityDetector(size, self.activity, camera, config.activity)
            for camera, size in enumerate(sizes)
        ]

    @property
    def anything_moves(self) -> bool:
        return any(self._totals.tolist())

    def update(
        self, packets: Sequence[np.ndarray], t_us: int, step_s: float, done: StageListener = untimed
    ) -> None:
        """Take each camera's events of the `step_s` up to `t_us`."""
        events = sum(map(len, packets))
        shares = max(min(events // _WORTH_A_THREAD, len(packets), self._pool.threads), 1)

        def work(share: int) -> None:
            timed = untimed if share else done
            for camera in range(share, len(packets), shares):
                denoiser = self._denoisers[camera]
                kept = denoiser(packets[camera])
                timed("denoise")
                self.rasters[camera].add(kept)
                self._detectors[camera].update(kept, t_us, step_s, denoiser.residual_hz)
                timed("surfaces")

        self._pool.run(work, shares)
