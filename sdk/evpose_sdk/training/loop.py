"""The training loop. Under `torchrun`, each process takes its share of every batch."""

import math
import os
import time
from contextlib import ExitStack

import numpy as np
import torch
from torch import distributed, nn

from evpose._util.outputs import check_outputs
from evpose_sdk.models.base import Model
from evpose_sdk.training.config import Config, ConfigError
from evpose_sdk.training.data import batches, draw_samples
from evpose_sdk.training.report import reporting
from evpose_sdk.training.run import Run
from evpose_sdk.training.supplies import in_steps, supplies

_WARM_UP_STEPS = 50
_LARGEST_GRADIENT = 5.0


def learning_rate(config: Config, step: int) -> float:
    done = step / config.steps
    factors = {
        "linear": min((step + 1) / _WARM_UP_STEPS, 1, (1 - done) / 0.6),
        # The first paper: a tenth after 15 of 30 epochs, and a hundredth after 20.
        "steps": 0.1 ** ((done >= 15 / 30) + (done >= 20 / 30)),
        # The second: 0.95 in each of 100 epochs.
        "exponential": 0.95 ** int(100 * done),
    }
    return config.learning_rate * factors[config.schedule]


def train(config: Config) -> Model:
    """Train, or resume, and return the last model. Checkpoints and logs go to `config.out`."""
    inputs = [config.init, config.data, config.val_data, config.motion, config.val_motion]
    check_outputs([config.out / "best.ckpt", config.out / "last.ckpt"], inputs, overwrite=True)
    config = in_steps(config)
    if config.threads:
        torch.set_num_threads(config.threads)
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if config.batch_size % processes:
        raise ConfigError(f"batch_size must be a multiple of the {processes} processes.")
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)

    run = Run(config, processes, device)
    draw, val_draw = supplies(run.model, config)
    supply = batches(draw, config, config.batch_size // processes, rank, run.step)
    with ExitStack() as stack:
        network: nn.Module = run.model
        if processes > 1:
            distributed.init_process_group()
            stack.callback(distributed.destroy_process_group)
            network = nn.parallel.DistributedDataParallel(run.model)
        if rank == 0:
            report = stack.enter_context(reporting(config, run.step))
            validation = draw_samples(val_draw, config.val_samples, [config.seed, 0])

        while run.step < config.steps:
            asked = time.perf_counter()
            batch = {name: values.to(device) for name, values in next(supply).items()}
            waited_s = time.perf_counter() - asked
            # Dropout then needs no saved state to resume exactly.
            torch.manual_seed(hash((config.seed, rank, run.step)))
            with torch.autocast(device.type, torch.bfloat16, config.mixed_precision):
                outputs = network(batch["input"])
            loss = run.model.loss(outputs, batch)
            network.zero_grad()
            loss.backward()
            if not math.isfinite(nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT)):
                raise ConfigError(f"Training diverged at step {run.step}. Lower learning_rate.")
            rate = learning_rate(config, run.step)
            run.optimiser.step(rate)
            run.finish_step()
            if rank == 0:
                report.stepped(run.step, loss.item(), rate, waited_s)
                if run.step % config.save_every == 0 or run.step == config.steps:
                    error = mean_error(run.result, validation, config.batch_size)
                    run.save(error)
                    report.validated(run.step, error, run.model.error_unit)
        # If the wrapper outlived the process group, freeing both could deadlock on the GIL.
        del network
    return run.result


def mean_error(model: Model, samples: np.ndarray, batch_size: int) -> float:
    starts = range(0, len(samples), batch_size)
    return float(
        np.nanmean(np.concatenate([model.errors(samples[s : s + batch_size]) for s in starts]))
    )
