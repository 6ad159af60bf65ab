"""What a training run tells its user: a progress bar, a line per validation, and TensorBoard."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import MofNCompleteColumn, Progress
from torch.utils.tensorboard import SummaryWriter

from evpose_sdk.training.config import Config


class Report:
    def __init__(
        self, progress: Progress, writer: SummaryWriter, config: Config, step: int
    ) -> None:
        self._progress, self._writer = progress, writer
        self._bar = progress.add_task(config.model, total=config.steps, completed=step)
        self._restart()

    def _restart(self) -> None:
        self._losses: list[float] = []
        self._began, self._waited_s = time.perf_counter(), 0.0

    def stepped(self, step: int, loss: float, learning_rate: float, waited_s: float) -> None:
        self._losses.append(loss)
        self._waited_s += waited_s
        self._progress.update(self._bar, completed=step)
        self._writer.add_scalar("train/loss", loss, step)
        self._writer.add_scalar("train/learning_rate", learning_rate, step)

    def validated(self, step: int, error: float, unit: str) -> None:
        seconds = time.perf_counter() - self._began
        self._writer.add_scalar(f"val/error_{unit}", error, step)
        self._writer.add_scalar("train/share_waiting_for_data", self._waited_s / seconds, step)
        self._progress.print(
            f"step {step}: loss {sum(self._losses) / len(self._losses):.3f}, "
            f"validation {error:.2f} {unit}, {len(self._losses) / seconds:.1f} steps/s, "
            f"{self._waited_s / seconds:.0%} waiting for data",
            soft_wrap=True,
        )
        self._restart()


@contextmanager
def reporting(config: Config, step: int) -> Iterator[Report]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        Progress(*columns, refresh_per_second=1) as progress,
        SummaryWriter(str(config.out), purge_step=step + 1) as writer,
    ):
        yield Report(progress, writer, config, step)
