"""evpose-export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evpose.cli import common
from evpose.errors import needing_extra


@common.single
def app(
    checkpoint: Annotated[
        Path, Argument(help="A checkpoint, or 'default' for the shipped detector's.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="FILE.evpose", help="The bundle. By default it lies beside the checkpoint."),
    ] = None,
    trt: Annotated[
        bool, Option("--trt", help="Also build TensorRT engines, beside the bundle.")
    ] = False,
    precision: Annotated[
        str | None,
        Option(metavar="fp32|fp16|int8", help="By default, the fastest that keeps the accuracy."),
    ] = None,
    data: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="A recording, or a folder of labelled ones, to calibrate and verify on. By "
            "default they are simulated.",
        ),
    ] = None,
    lifter: Annotated[
        Path | None,
        Option(metavar="FILE.ckpt", help="A streaming lifter, in place of the shipped one."),
    ] = None,
    verify: Annotated[bool, Option(help="Compare with PyTorch, and refuse what is off.")] = True,
    version: common.Version = False,
) -> None:
    """Turn a checkpoint into a bundle that evpose-run and Tracker take."""
    with needing_extra("export", "evpose-export"):
        from evpose_export.exporter import export

    written = export(
        checkpoint, out, precision=precision, lifter=lifter, data=data, trt=trt, verify=verify
    )
    print("Wrote", ", ".join(map(str, written)))
