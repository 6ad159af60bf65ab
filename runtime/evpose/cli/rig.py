"""evpose-rig"""

import math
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
    up: common.UpAxis = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Print a rig's baseline, angle and expected error, and draw it."""
    common.check_outputs([picture], files, overwrite)
    from evpose._util.files import replacing
    from evpose.cli.plan import describe

    rig = common.load_rig(files, unit, cameras, size, fisheye=fisheye, y_up=y_up, up=up)
    print(describe(rig))
    if picture:
        with needing_extra("calibrate", "--picture"):
            from evpose.io.sinks.drawing import Stage
        with replacing(picture) as file:
            Stage(rig.cameras, rig.likely_up).draw(None, 720, distance=2.5).save(file, "png")


@app.command("import", no_args_is_help=True)
def import_rig(
    files: Files,
    out: Out = Path("rig.yaml"),
    origin: Annotated[
        str | None,
        Option(
            metavar="X,Y,Z,ROLL,PITCH,YAW",
            help="Give poses in another frame, such as a robot's: where the calibration's world "
            "lies in it, in metres and degrees. Unless up is known, it is then that frame's z.",
        ),
    ] = None,
    unit: common.Unit = None,
    cameras: common.Cameras = None,
    size: common.SensorSize = None,
    fisheye: Fisheye = False,
    y_up: YUp = False,
    up: common.UpAxis = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Write another tool's calibration as an evpose rig file."""
    common.check_outputs([out], files, overwrite)
    rig = common.load_rig(files, unit, cameras, size, fisheye=fisheye, y_up=y_up, up=up)
    _save(_placed(rig, origin) if origin else rig, out)


@app.command(no_args_is_help=True)
def calibrate(
    cam: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="A recording of one person walking about for half a minute. Repeat it for each "
            "camera, all on one clock.",
        ),
    ] = None,
    cam0: common.Cam0 = None,
    cam1: common.Cam1 = None,
    height: Annotated[float | None, Option(help="That person's height, in metres.")] = None,
    lens: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A calibration to take the lenses from: one for all cameras, or one each.",
        ),
    ] = None,
    fov: Annotated[
        list[float] | None,
        Option(
            min=10,
            max=140,
            metavar="DEGREES",
            help="Or their field of view along the sensor's rows: one for all, or one each.",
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
    size: Annotated[
        list[str] | None,
        Option(metavar="WxH", help="The sensors' size, if no file says: one for all, or one each."),
    ] = None,
    y_up: YUp = False,
    up: common.UpAxis = None,
    model: common.ModelFile = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Find where the cameras stand, from someone walking about or from known points."""
    recordings = common.sources_from(cam, cam0, cam1)
    common.check_outputs([out], [*recordings, *(lens or []), pixels, places, model], overwrite)
    with needing_extra("calibrate", "Calibration"):
        from evpose.calibration.points import calibrate_from_points
        from evpose.calibration.walking import calibrate_recordings

    sizes = [found for text in size or [] if (found := common.size_from(text))] or None
    if pixels and places:
        remainders = {"all": (0, 1), "even": (0,), "odd": (1,)}[positions.value]
        points = calibrate_from_points(
            pixels,
            places,
            cameras=common.names_from(cameras),
            unit=unit,
            size=sizes,
            y_up=y_up,
            up=up,
            uses=lambda position: position % 2 in remainders,
        )
        for mistake in points.mistakes:
            print(mistake)
        if math.isfinite(points.error_mm):
            print(
                f"The {'other' if points.held_out else 'same'} points triangulate "
                f"{points.error_mm:.1f} mm from their places, on average."
            )
        _save(points.rig, out)
    elif recordings and height and bool(lens) != bool(fov):
        if up:
            raise BadParameter("A walk finds which way is up, and makes that z. Leave --up out.")
        rigs = [common.load_rig([path], unit, cameras, None) for path in lens or []]
        lenses = [camera for rig in rigs for camera in rig.cameras]
        walk = calibrate_recordings(recordings, height, lenses or fov or [], sizes, model)
        quality = (
            f"good to about {walk.angle_deg:.1f}° and {walk.baseline_share:.1%} of the baseline"
            if len(recordings) > 1
            else "one camera gives only its height and its tilt, and those roughly"
        )
        print(f"From {walk.seconds:.0f} s of walking: {quality}.")
        _save(walk.rig, out)
    else:
        raise BadParameter(
            "Give --cam for each camera, --height, and either --lens or --fov. Or give --pixels "
            "and --places."
        )


def _placed(rig: "Rig", origin: str) -> "Rig":
    import numpy as np

    from evpose.geometry.rig import Rig
    from evpose.geometry.rigfiles.parts import rigid, rotation_of

    try:
        x, y, z, roll, pitch, yaw = map(float, origin.split(","))
    except ValueError:
        raise BadParameter(
            f"--origin is six numbers with commas between them, not {origin}."
        ) from None
    about_x, about_y, about_z = map(rotation_of, np.diag(np.radians([roll, pitch, yaw])))
    moved = rig.transformed(rigid(about_z @ about_y @ about_x, np.array([x, y, z])))
    return Rig(moved.cameras, "z" if moved.up is None else moved.up)


def _save(rig: "Rig", out: Path) -> None:
    from evpose.cli.plan import describe

    rig.save(out)
    print(f"{describe(rig)}\nWrote {out}.")
