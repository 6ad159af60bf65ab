"""evpose-eval"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from evpose.cli import common
from evpose.cli.common import BackendName
from evpose.errors import needing_extra


@common.single
def app(
    model: Annotated[
        Path,
        Argument(help="A checkpoint, a bundle (.evpose), or 'default' for the shipped bundle."),
    ],
    data: Annotated[
        Path, Argument(help="A labelled recording or a folder of them; for a lifter, its .npz.")
    ],
    rig: common.RigFiles = None,
    unit: common.Unit = None,
    cameras: common.Cameras = None,
    up: common.UpAxis = None,
    tracked: Annotated[
        bool | None,
        Option(
            "--tracked/--by-window",
            help="Score the Tracker's poses, or each window alone as the papers do. Point models "
            "are scored by window unless told otherwise.",
        ),
    ] = None,
    json_file: Annotated[
        Path | None, Option("--json", metavar="FILE", help="Write the scores here too.")
    ] = None,
    worst: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw a detector's worst frames.")
    ] = None,
    backend: common.BackendOption = BackendName.auto,
    overwrite: common.Overwrite = False,
    version: common.Version = False,
) -> None:
    """Print a model's mean joint error in 2D and 3D, for each joint and each action."""
    with needing_extra("train", "evpose-eval"):
        import rich

        from evpose._util.files import replacing
        from evpose.model.bundle import DEFAULT_MODEL, Bundle
        from evpose.model.engines import Engines
        from evpose.model.spec import SurfaceSpec
        from evpose_sdk.checkpoint import load_checkpoint
        from evpose_sdk.evaluation import detectors, lifters
        from evpose_sdk.evaluation.engines import TorchEngines
        from evpose_sdk.models.base import Detector
        from evpose_sdk.models.lifters import CausalLifter, PaperLifter

    model = DEFAULT_MODEL if str(model) == "default" else model
    inputs = [model, data, *(rig or []), data.with_name("rig.yaml") if data.is_file() else None]
    common.check_outputs([json_file, worst], inputs, overwrite)
    loaded = Bundle.load(model) if model.suffix == ".evpose" else load_checkpoint(model)
    if isinstance(loaded, Bundle | Detector):
        engines = (
            Engines(loaded, backend.value, None)
            if isinstance(loaded, Bundle)
            else TorchEngines(loaded)
        )
        tracked = isinstance(engines.detector, SurfaceSpec) if tracked is None else tracked
        if not rig and (unit or cameras or up):
            raise BadParameter("--unit, --cameras and --up go with --rig.")
        given = common.load_rig(rig, unit, cameras, None, up=up) if rig else None
        scores, frames = detectors.evaluate_detector(engines, data, given, tracked)
        if worst:
            frames.save(worst)
    elif worst:
        raise BadParameter("--worst is for detectors.")
    elif isinstance(loaded, PaperLifter):
        scores = lifters.evaluate_paper_lifter(loaded, data)
    else:
        assert isinstance(loaded, CausalLifter)
        scores = lifters.evaluate_causal_lifter(loaded, data)
    rich.print(scores.as_table())
    if json_file:
        with replacing(json_file) as file:
            file.write(json.dumps(scores.as_dict(), indent=1).encode())
