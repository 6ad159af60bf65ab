"""An endless supply of batches that depends only on the seed, so that a run can resume anywhere."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from evpose.errors import SourceError
from evpose_sdk.models.base import Batch
from evpose_sdk.training.config import Config

#: Gives a few related samples, such as those cut from one recording.
Draw = Callable[[np.random.Generator], np.ndarray]

_MOST_BARREN_DRAWS = 200


def draw_samples(draw: Draw, wanted: int, seed: list[int]) -> np.ndarray:
    """Draw until there are enough samples, and shuffle them."""
    rng = np.random.default_rng(seed)
    order, drawn = rng.permutation(wanted), draw(rng)
    samples = np.empty(wanted, drawn.dtype)
    filled = barren = 0
    while barren < _MOST_BARREN_DRAWS:
        samples[order[filled : filled + len(drawn)]] = drawn[: wanted - filled]
        filled, barren = filled + len(drawn), 0 if len(drawn) else barren + 1
        if filled >= wanted:
            return samples
        drawn = draw(rng)
    raise SourceError(
        "The recordings give no samples. Check that their labels move, "
        "and that labels and events share one clock."
    )


class _Chunks(Dataset[Batch]):
    def __init__(self, draw: Draw, size: int, seed: list[int]) -> None:
        self._draw, self._size, self._seed = draw, size, seed

    def __getitem__(self, number: int) -> Batch:
        samples = draw_samples(self._draw, self._size, [*self._seed, number])
        return {name: torch.from_numpy(samples[name].copy()) for name in samples.dtype.names or ()}


def batches(draw: Draw, config: Config, size: int, rank: int, first_step: int) -> Iterator[Batch]:
    """Steps take turns among several chunks: a model would memorise one chunk's few recordings."""
    steps, mixed = config.chunk_steps, config.mixed_chunks
    first_chunk, skipped = divmod(first_step, steps)
    loader = DataLoader(
        _Chunks(draw, size * steps, [config.seed, 1 + rank]),
        batch_size=None,
        sampler=count(first_chunk),
        num_workers=config.workers,
    )
    pool: deque[Batch] = deque(maxlen=mixed)
    for chunk in loader:
        pool.append(chunk)
        if len(pool) == mixed:
            # Each chunk moves through every place in the pool, and so gives each batch once.
            for step in range(skipped, steps):
                yield {k: v[step * size : (step + 1) * size] for k, v in pool[step % mixed].items()}
            skipped = 0
