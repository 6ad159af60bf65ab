"""What all of evpose's commands share."""

import errno
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evpose.errors import EvposeError

if TYPE_CHECKING:
    from evpose._util.files import PathLike
    from evpose.events import Size
    from evpose.geometry.rig import Rig

_MOST_CAMERAS = 8


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("evpose", version("evpose"))
        raise typer.Exit


class BackendName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    tensorrt = "tensorrt"


Version = Annotated[
    bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist already.")]
Cams = Annotated[
    list[str] | None,
    typer.Option(
        "--cam",
        metavar="SOURCE",
        help="A recording (FILE, or FILE#STREAM), or a camera: inivation:SERIAL, evk4:SERIAL or "
        f"tcp://HOST:PORT. Repeat it for up to {_MOST_CAMERAS} cameras, in the rig's order.",
    ),
]
Cam0 = Annotated[
    str | None, typer.Option(metavar="SOURCE", help="In place of --cam: the first camera.")
]
Cam1 = Annotated[str | None, typer.Option(metavar="SOURCE", help="With --cam0: the second camera.")]
UpAxis = Annotated[
    str | None,
    typer.Option(
        "--up",
        metavar="AXIS",
        help="Which axis of the rig's world points up, such as z or -y, or a direction as X,Y,Z.",
    ),
]
RigFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--rig",
        metavar="FILE",
        help="The calibration, in any known format. Repeat it for one in two files.",
    ),
]
Unit = Annotated[
    str | None, typer.Option(help="The calibration's unit: m, cm, mm, or the metres in one unit.")
]
Cameras = Annotated[
    str | None,
    typer.Option(metavar="A,B,…", help="Which of the calibration's cameras, by number or name."),
]
SensorSize = Annotated[
    str | None, typer.Option(metavar="WxH", help="The sensor's size, for files that do not say.")
]
ModelFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A bundle from evpose-export, in place of the shipped one."),
]
BackendOption = Annotated[
    BackendName, typer.Option(help="What runs the detector. One that is named never falls back.")
]


class App(typer.Typer):
    """Ends with a message, and no traceback, for whatever a user can put right."""

    def __init__(self, summary: str | None = None) -> None:
        super().__init__(
            add_completion=False,
            no_args_is_help=True,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,
        )
        if summary:
            self.callback(help=summary)(_only_version)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
        logging.basicConfig(format="%(message)s")
        warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        try:
            return super().__call__(*arguments, **options)
        except EvposeError as error:
            sys.exit(f"Error: {error}")
        except OSError as error:
            if error.errno == errno.EPIPE:
                os._exit(1)  # an ordinary exit would complain about the same pipe again
            sys.exit(
                f"Error: {error.filename or 'A file'} cannot be used: {error.strerror or error}."
            )


def _only_version(version: Version = False) -> None:
    pass


def single(command: Callable[..., None]) -> App:
    app = App()
    app.command(no_args_is_help=True)(command)
    return app


def sources_from(cams: list[str] | None, cam0: str | None, cam1: str | None) -> list[str]:
    """The sources that `Cams`, or `Cam0` and `Cam1`, name. Empty if none was given."""
    if cams and (cam0 or cam1):
        raise typer.BadParameter(
            "--cam cannot be mixed with --cam0 or --cam1. Give --cam for each camera, in the "
            "rig's order."
        )
    if cam1 and not cam0:
        raise typer.BadParameter(
            "--cam1 needs --cam0. To use the rig's second camera alone, give --cam with "
            "--cameras 1."
        )
    sources = cams or [name for name in (cam0, cam1) if name]
    if len(sources) > _MOST_CAMERAS:
        raise typer.BadParameter(f"The limit is {_MOST_CAMERAS} cameras, not {len(sources)}.")
    return sources


def check_cameras(rig: "Rig | None", sources: list[str], first_alone: bool) -> None:
    """Refuse to guess which of a rig's cameras the sources are. Only --cam0 says "the first"."""
    from evpose.geometry.sensors import check_source_count

    if rig is None:
        return
    check_source_count(rig, len(sources))
    if len(sources) < len(rig.cameras) and not first_alone:
        listed = ", ".join(f"{index} ({camera.name})" for index, camera in enumerate(rig.cameras))
        raise EvposeError(
            f"There is one source, but {len(rig.cameras)} cameras: {listed}. Give a source for "
            "each, or say which one this is, as in --cameras 0."
        )


def check_outputs(
    outputs: Iterable["PathLike | None"], inputs: Iterable["PathLike | None"], overwrite: bool
) -> None:
    """A command's first step. See `evpose._util.outputs.check_outputs`."""
    from evpose._util import outputs as guard

    guard.check_outputs(outputs, inputs, overwrite)


def size_from(text: str | None) -> "Size | None":
    from evpose.io.sources.request import parse_size

    return parse_size(text) if text else None


def names_from(text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None


def load_rig(
    paths: list[Path], unit: str | None, cameras: str | None, size: str | None, **hints: Any
) -> "Rig":
    from evpose.geometry.rig import Rig

    return Rig.load(*paths, unit=unit, cameras=names_from(cameras), size=size_from(size), **hints)
