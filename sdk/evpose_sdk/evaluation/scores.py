"""Mean errors over all frames, for each joint and for each action."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.markup import escape
from rich.table import Table


class Scores:
    def __init__(self, joints: Sequence[str]) -> None:
        self._joints = joints
        # For each measure and action: each joint's sum of errors, and its count.
        self._sums: dict[str, dict[str, np.ndarray]] = defaultdict(dict)

    def add(self, measure: str, action: str, errors: np.ndarray) -> None:
        """`errors` is (frames, joints), with NaN where there is no label."""
        sums = self._sums[measure].setdefault(action, np.zeros((2, len(self._joints))))
        sums += np.nansum(errors, axis=0), (~np.isnan(errors)).sum(axis=0)

    def as_dict(self) -> dict[str, Any]:
        def mean(sums: np.ndarray) -> float | None:
            return float(sums[0].sum() / sums[1].sum()) if sums[1].any() else None

        result = {}
        for measure, actions in self._sums.items():
            total = np.sum(list(actions.values()), axis=0)
            result[measure] = {
                "mean": mean(total),
                "labels": int(total[1].sum()),
                "joints": {name: mean(total[:, index]) for index, name in enumerate(self._joints)},
                "actions": {action: mean(sums) for action, sums in sorted(actions.items())},
            }
        return result

    def as_table(self) -> Table:
        measures = self.as_dict()
        table = Table("", *measures, box=None)

        def add_row(title: str, values: list[float | None]) -> None:
            table.add_row(
                escape(title), *("-" if value is None else f"{value:.2f}" for value in values)
            )

        for group in ("joints", "actions"):
            for name in dict.fromkeys(name for one in measures.values() for name in one[group]):
                add_row(name, [one[group].get(name) for one in measures.values()])
            table.add_row()
        add_row("MPJPE", [one["mean"] for one in measures.values()])
        return table
