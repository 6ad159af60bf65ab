"""evpose-rig"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from evpose.cli import common
from evpose.errors import needing_extra

if TYPE_CHECKING:
    from evpose.geometry.rig import Rig

app = common.App("Show, import and make calibrations.")


class Positions(StrEnum):
    all = "all"
    even = "even"
    odd = "odd"


Files = Annotated[
    list[Path], Argument(help="A calibration in any known format, in one file or two.")
]
Out = Annotated[Path, Option(metavar="FILE", help="The rig file to write.")]
Fisheye = Annotated[
    bool, Option("--fisheye", help="The lenses are fisheyes, for files that do not say.")
]
YUp = Annotated[bool, Option("--y-up", help="Rows are counted from the bottom of the image.")]


@app.command(no_args_is_help=True)
def show(
    files: Files,
    picture: Annotated[
        Path | None, Option(metavar="FILE.png", help="Also draw the rig in perspective.")
    ] = None,
    unit: common.Unit = None,
    cameras: common.Cameras = None,
    size: common.SensorSize = None,
    fisheye: Fisheye = False,
    y_up: YUp = False,
    overwrite: common.Overwrite = False,
) -> None:
    """Print a rig's baseline, angle and expected error, and draw it."""
    common.check_outputs([picture], files, overwrite)
    from evpose._util.files import replacing
    from evpose.cli.plan import describe

    rig = common.load_rig(files, unit, cameras, size, fisheye=fisheye, y_up=y_up)
    print(describe(rig))
    if picture:
        with needing_extra("calibrate", "--picture"):
            from evpose.io.sinks.drawing import Stage
        with replacing(picture) as file:
            Stage(rig.cameras).draw(None, 720, distance=2.5).save(file, "png")


@app.command("import", no_args_is_help=True)
def import_rig(
    files: Files,
    out: Out = Path("rig.yaml"),
    origin: Annotated[
        str | None,
        Option(
            metavar="X,Y,Z,ROLL,PITCH,YAW",
            help="Give poses in another frame, such as a robot's: where the calibration's world "
            "lies in it, in metres and degrees.",
        ),
    ] = None,
    unit: common.Unit = None,
    cameras: common.Cameras = None,
    size: common.SensorSize = None,
    fisheye: Fisheye = False,
    y_up: YUp = False,
    overwrite: common.Overwrite = False,
) -> None:
    """Write another tool's calibration as an evpose rig file."""
    common.check_outputs([out], files, overwrite)
    rig = common.load_rig(files, unit, cameras, size, fisheye=fisheye, y_up=y_up)
    _save(_placed(rig, origin) if origin else rig, out)


@app.command(no_args_is_help=True)
def calibrate(
    cam0: Annotated[
        str | None,
        Option(metavar="FILE", help="A recording of one person walking about for half a minute."),
    ] = None,
    cam1: Annotated[
        str | None, Option(metavar="FILE", help="The other camera's, on the same clock.")
    ] = None,
    height: Annotated[float | None, Option(help="That person's height, in metres.")] = None,
    lens: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A calibration to take the lenses from: one for both cameras, or one each.",
        ),
    ] = None,
    fov: Annotated[
        list[float] | None,
        Option(
            min=10,
            max=140,
            metavar="DEGREES",
            help="Or their field of view from side to side: one for both, or one each.",
        ),
    ] = None,
    pixels: Annotated[
        Path | None,
        Option(metavar="FILE.csv", help="In place of a walk: a table with CAMERA, POINT, U and V."),
    ] = None,
    places: Annotated[
        Path | None, Option(metavar="FILE.csv", help="And a table with POINT, X, Y and Z.")
    ] = None,
    positions: Annotated[
        Positions, Option(help="The tables' positions to fit to. The others measure the error.")
    ] = Positions.all,
    out: Out = Path("rig.yaml"),
    unit: common.Unit = None,
    cameras: common.Cameras = None,
    size: common.SensorSize = None,
    y_up: YUp = False,
    model: common.ModelFile = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Find where the cameras stand, from someone walking about or from known points."""
    common.check_outputs([out], [cam0, cam1, *(lens or []), pixels, places, model], overwrite)
    with needing_extra("calibrate", "Calibration"):
        from evpose.calibration.points import calibrate_from_points
        from evpose.calibration.walking import calibrate_recordings

    if pixels and places:
        remainders = {"all": (0, 1), "even": (0,), "odd": (1,)}[positions.value]
        points = calibrate_from_points(
            pixels,
            places,
            cameras=common.names_from(cameras),
            unit=unit,
            size=common.size_from(size),
            y_up=y_up,
            uses=lambda position: position % 2 in remainders,
        )
        which = "other" if points.held_out else "same"
        print(
            f"The {which} points triangulate {points.error_mm:.1f} mm from their places, on "
            "average."
        )
        _save(points.rig, out)
    elif cam0 and cam1 and height and bool(lens) != bool(fov):
        lenses = [
            c for path in lens or [] for c in common.load_rig([path], unit, cameras, size).cameras
        ]
        walk = calibrate_recordings(
            (cam0, cam1), height, lenses or fov or [], common.size_from(size), model
        )
        print(
            f"From {walk.seconds:.0f} s of walking: good to about {walk.angle_deg:.1f}° and "
            f"{walk.baseline_share:.1%} of the baseline."
        )
        _save(walk.rig, out)
    else:
        raise BadParameter(
            "Give --cam0, --cam1, --height, and either --lens or --fov. Or give --pixels and "
            "--places."
        )


def _placed(rig: "Rig", origin: str) -> "Rig":
    import numpy as np

    from evpose.geometry.rigfiles.parts import rigid, rotation_of

    try:
        x, y, z, roll, pitch, yaw = map(float, origin.split(","))
    except ValueError:
        raise BadParameter(
            f"--origin is six numbers with commas between them, not {origin}."
        ) from None
    about_x, about_y, about_z = map(rotation_of, np.diag(np.radians([roll, pitch, yaw])))
    return rig.transformed(rigid(about_z @ about_y @ about_x, np.array([x, y, z])))


def _save(rig: "Rig", out: Path) -> None:
    from evpose.cli.plan import describe

    rig.save(out)
    print(f"{describe(rig)}\nWrote {out}.")
