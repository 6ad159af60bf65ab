"""A training run's state, and its checkpoints."""

import copy
import math
from typing import Any

import numpy as np
import torch

from evpose_sdk.checkpoint import load_checkpoint, read_checkpoint, save_checkpoint
from evpose_sdk.models import build_model
from evpose_sdk.models.base import Model
from evpose_sdk.training.config import INCIDENTAL, Config, ConfigError
from evpose_sdk.training.optimiser import Optimiser

_SLOWEST_AVERAGING = 0.004


class Run:
    """Starts afresh, from `config.init`, or from where `last.ckpt` in `config.out` stopped."""

    def __init__(self, config: Config, processes: int, device: torch.device) -> None:
        self._config, self._last = config, config.out / "last.ckpt"
        self._settings = {
            **config.model_dump(mode="json", exclude=INCIDENTAL),
            "processes": processes,
        }
        stored = read_checkpoint(self._last) if self._last.exists() else None
        torch.manual_seed(config.seed)
        if stored:
            self.model = build_model(**stored["recipe"])
        elif config.init:
            self.model = load_checkpoint(config.init).train()
            _check_same_model(config, self.model)
        else:
            self.model = build_model(config.model, **config.options)
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        #: What is validated and saved: a running mean of the weights, which is steadier.
        self.result = copy.deepcopy(self.model) if config.average_weights else self.model
        self.optimiser = Optimiser(self.model, config.optimiser)
        self.step, self._best_error = 0, math.inf
        if stored:
            training = stored["training"] or {"settings": {}}
            self._check_same(training["settings"])
            self.result.load_state_dict(stored["weights"])
            self.model.load_state_dict(training["weights"])
            self.optimiser.load_state_dict(training["optimiser"])
            self.step, self._best_error = training["step"], training["best_error"]

    def _check_same(self, earlier: dict[str, object]) -> None:
        if changed := [key for key, value in self._settings.items() if earlier.get(key) != value]:
            raise ConfigError(
                f"{self._last} is from a run with other settings ({', '.join(changed)}). "
                "Use the same to resume it, or choose another folder with --out."
            )

    def finish_step(self) -> None:
        self.step += 1
        if self.result is not self.model:
            share = max(_SLOWEST_AVERAGING, 10 / (self.step + 9))
            means = self.result.state_dict()
            for name, value in self.model.state_dict().items():
                if value.is_floating_point():
                    means[name].lerp_(value, share)

    def save(self, error: float) -> None:
        if not error >= self._best_error:
            self._best_error = error
            save_checkpoint(self.result, self._config.out / "best.ckpt")
        training = {
            "settings": self._settings,
            "weights": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "step": self.step,
            "best_error": self._best_error,
        }
        save_checkpoint(self.result, self._last, training)


def _check_same_model(config: Config, model: Model) -> None:
    """A checkpoint brings its own model, so other settings for it could only be ignored."""
    asked = {f"options.{key}": (key, value) for key, value in config.options.items()}
    if config.model != Config().model:
        asked["model"] = "name", config.model
    for setting, (key, value) in asked.items():
        own: Any = model.recipe.get(key, getattr(model, key, None))
        if not np.array_equal(own, value):
            raise ConfigError(
                f"{setting}={value} does not go with init={config.init}, which brings its own "
                f"model, {model.recipe}. Leave one of the two out."
            )
