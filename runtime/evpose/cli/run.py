"""evpose-run"""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from evpose import demo as demo_files
from evpose.cli import common
from evpose.cli.common import BackendName
from evpose.errors import install_extra


@common.single
def app(
    cam: common.Cams = None,
    cam0: common.Cam0 = None,
    cam1: common.Cam1 = None,
    rig: common.RigFiles = None,
    up: common.UpAxis = None,
    demo: Annotated[
        bool, Option("--demo", help="Track a simulated recording that comes with evpose.")
    ] = False,
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Write poses to a .jsonl, .csv, .trc or .mcap, or to - for a pipe. May be "
            "repeated.",
        ),
    ] = None,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Render the run to an .mp4 or a .gif.")
    ] = None,
    view: Annotated[bool, Option("--view", help="Show the run in a browser.")] = False,
    view_at: Annotated[
        str,
        Option(
            metavar="HOST:PORT",
            help="Where to serve the view. 0.0.0.0:8080 lets the whole network watch.",
        ),
    ] = "127.0.0.1:8080",
    record: Annotated[
        Path | None,
        Option(
            metavar="NAME", help="Save the events as NAME.cam0.aedat, NAME.cam1.aedat and so on."
        ),
    ] = None,
    overwrite: common.Overwrite = False,
    realtime: Annotated[
        bool, Option("--realtime", help="Play recordings at their own pace, through the live loop.")
    ] = False,
    sync: Annotated[
        bool, Option("--sync", help="A sync cable joins the cameras. The first is the primary.")
    ] = False,
    model: common.ModelFile = None,
    backend: common.BackendOption = BackendName.auto,
    rate: Annotated[float, Option(help="Poses a second.")] = 100,
    height: Annotated[
        float, Option(help="The person's height in metres. One camera takes its distances from it.")
    ] = 1.7,
    threads: Annotated[int | None, Option(help="Threads for the detector on a CPU.")] = None,
    size: common.SensorSize = None,
    unit: common.Unit = None,
    cameras: common.Cameras = None,
    list_cameras: Annotated[
        bool, Option("--list-cameras", help="List the cameras that are plugged in.")
    ] = False,
    version: common.Version = False,
) -> None:
    """Track everyone in 3D with one to eight event cameras, live or from recordings."""
    if list_cameras:
        from evpose.live import drivers

        print(
            "\n".join(drivers.list_cameras())
            or "No camera was found. Each maker's driver is an extra:\n"
            f"{install_extra('inivation')}\n{install_extra('prophesee')}"
        )
        return
    names = common.sources_from(cam, cam0, cam1)
    if demo:
        if names or rig:
            raise BadParameter("--demo brings its own recordings and rig.")
        names, rig = [str(path) for path in demo_files.RECORDINGS], [demo_files.RIG]
    if not names:
        raise BadParameter("Give --cam for each camera, or try --demo.")
    if len(names) > 1 and not (rig or record):
        raise BadParameter(
            f"{len(names)} cameras need --rig, which says where they stand. evpose-rig makes one."
        )
    if cameras and not rig:
        raise BadParameter("--cameras chooses among the cameras of a --rig. Give one.")
    host, _, port = view_at.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise BadParameter(f"--view-at is HOST:PORT, not {view_at}.")

    from evpose.cli.runner import Runner
    from evpose.io.sinks import files_written
    from evpose.live.recorder import recording_paths
    from evpose.model.bundle import DEFAULT_MODEL
    from evpose.tracker import Tracker

    outputs = [*(out or []), *([video] if video else [])]
    common.check_outputs(
        [*files_written(outputs), *recording_paths(record, len(names))],
        [*names, *(rig or []), model or DEFAULT_MODEL],
        overwrite,
    )
    loaded = common.load_rig(rig, unit, cameras, size) if rig else None
    common.check_cameras(loaded, names, first_alone=bool(cam0))
    tracker = Tracker(loaded, model, backend.value, rate, height=height, threads=threads, up=up)
    runner = Runner(tracker, outputs, overwrite, (host, int(port)) if view else None, demo)
    with tracker:
        runner.run(names, common.size_from(size), realtime, sync, record)
