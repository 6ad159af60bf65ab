"""evpose-train"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evpose.cli import common
from evpose.errors import needing_extra


@common.single
def app(
    config: Annotated[
        str | None,
        Argument(
            help="A YAML file, or a preset: default, finetune, pointnet, dgcnn, "
            "point-transformer, lifter, stunet-27, stunet-81 or stunet-243."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The folder for checkpoints and logs. A run that is found there is resumed."),
    ] = None,
    data: Annotated[
        Path | None,
        Option(help="Labelled recordings to train on. Without them, people are simulated."),
    ] = None,
    val_data: Annotated[
        Path | None, Option(help="Other ones, which choose the best checkpoint.")
    ] = None,
    motion: Annotated[
        Path | None, Option(help="Motion capture for the simulator: an .npz, or BVH.")
    ] = None,
    steps: Annotated[int | None, Option(help="How many batches to learn from.")] = None,
    changes: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Any other setting, such as seed=3 or options.temporal=false.",
        ),
    ] = None,
    version: common.Version = False,
) -> None:
    """Train a detector or a lifter.

    For several GPUs: torchrun --nproc-per-node N --no-python evpose-train …
    """
    with needing_extra("train", "evpose-train"):
        from evpose_sdk.training.config import load_config
        from evpose_sdk.training.loop import train

    given = {"out": out, "data": data, "val_data": val_data, "motion": motion, "steps": steps}
    settings = load_config(
        config, {key: value for key, value in given.items() if value is not None}, changes or []
    )
    common.check_outputs([settings.out / "best.ckpt"], [config], overwrite=True)
    train(settings)
    print(f"The checkpoints are {settings.out / 'best.ckpt'} and {settings.out / 'last.ckpt'}.")


if __name__ == "__main__":
    app()
