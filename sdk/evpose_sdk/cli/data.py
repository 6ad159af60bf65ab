"""evpose-data"""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from evpose import demo
from evpose.cli import common
from evpose.errors import needing_extra

app = common.App("Make data to train and score on.")

Folder = Annotated[Path, Option(help="The folder to write to.")]
File = Annotated[Path, Option(metavar="FILE.npz", help="The file to write.")]
Motion = Annotated[
    Path | None,
    Option(
        help="Motion capture: an .npz, a BVH file or a folder of BVH. Without it, motion is made "
        "up."
    ),
]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same data.")]


@app.command(no_args_is_help=True)
def simulate(
    out: Folder,
    rig: common.RigFiles = None,
    motion: Motion = None,
    takes: Annotated[
        int | None,
        Option(min=1, help="How many. One by default, or every clip of --motion that lasts 3 s."),
    ] = None,
    seconds: Annotated[float, Option(min=0.1, max=300, help="The length of a made-up motion.")] = 6,
    walking: Annotated[
        bool, Option("--walking", help="Make up someone who walks about, as for calibration.")
    ] = False,
    noise_hz: Annotated[
        float, Option(min=0, max=20, help="Background events a second for each pixel.")
    ] = 0.1,
    hot_pixels: Annotated[int, Option(min=0, max=1000)] = 20,
    seed: Seed = 0,
    unit: common.Unit = None,
    cameras: common.Cameras = None,
    size: common.SensorSize = None,
    up: common.UpAxis = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Write labelled recordings of simulated people, for a rig or for the demo's."""
    with needing_extra("train", "The simulator"):
        from dataclasses import replace
        from itertools import islice

        import numpy as np
        from rich.progress import track

        from evpose.geometry.rig import MAX_CAMERAS, Rig
        from evpose.geometry.sensors import sized_cameras, usual_sizes
        from evpose_sdk.datasets.folders import RIG_FILE, camera_file
        from evpose_sdk.sim import procedural
        from evpose_sdk.sim.mocap import MotionLibrary
        from evpose_sdk.sim.sensor import Sensor
        from evpose_sdk.sim.trials import trials

    given = common.load_rig(rig or [demo.RIG], unit, cameras, size, up=up)
    # Whatever the file left open, the simulation settles.
    sized = sized_cameras(given, usual_sizes(given, None))
    settled = Rig([replace(camera, size_stated=True) for camera in sized], given.likely_up)
    written = [out / RIG_FILE, *out.glob("take*.npz")]
    common.check_outputs(written, [*(rig or [demo.RIG]), motion], overwrite)
    if motion:
        library = MotionLibrary.load(motion)
        clips, actions = library.clips, library.actions
    else:
        make = procedural.walk_about if walking else procedural.random_motion
        clips = [make(seconds, np.random.default_rng([seed, n, 1])) for n in range(takes or 1)]
        actions = [""] * len(clips)
    filmed = trials(
        clips, settled, Sensor(noise_hz=noise_hz, hot_pixels=hot_pixels), seed, 3 if motion else 0
    )
    count = 0
    for number, take in track(
        islice(filmed, takes), "Simulating", takes or len(clips), transient=True
    ):
        files = [camera_file(out, f"take{number:03d}", camera) for camera in range(MAX_CAMERAS)]
        for recording, file in zip(take, files, strict=False):
            recording.of(actions[number]).save(file)
        for file in files[len(take) :]:
            file.unlink(missing_ok=True)  # of the take that this one replaces
        count += 1
    if not count:
        raise BadParameter(f"{motion} has no clip that lasts 3 s.")
    settled.save(out / RIG_FILE)
    print(f"Wrote {count} takes and {RIG_FILE} to {out}.")


@app.command(no_args_is_help=True)
def dhp19(
    root: Annotated[
        Path,
        Argument(
            help="The folder with DVS_movies and Vicon_data, or with EventPointPose's "
            "train_MeanLabel and the like."
        ),
    ],
    out: Folder,
    matrices: Annotated[
        Path | None, Option(help="The folder with P1.npy to P4.npy, if it is not within ROOT.")
    ] = None,
    last_label: Annotated[
        bool, Option("--last-label", help="Label each frame with its last pose, not its mean.")
    ] = False,
    workers: Annotated[
        int | None, Option(min=1, help="Processes. One for each core by default.")
    ] = None,
) -> None:
    """Prepare DHP19 as OUT/train and OUT/test. Run it again to resume."""
    common.check_outputs([out / "train/rig.yaml", out / "test/rig.yaml"], [], overwrite=True)
    with needing_extra("train", "Preparing DHP19"):
        from evpose_sdk.datasets.prepare import prepare_dhp19

    count, unusable = prepare_dhp19(root, matrices or root, out, last_label, workers)
    print(
        f"{out} holds {count} takes."
        + (f" Corrupt or too short: {', '.join(unusable)}." if unusable else "")
    )


@app.command(no_args_is_help=True)
def tracks(
    out: File,
    motion: Motion = None,
    count: Annotated[int, Option(min=1, help="How many people to simulate.")] = 2000,
    model: common.ModelFile = None,
    seed: Seed = 0,
    overwrite: common.Overwrite = False,
) -> None:
    """Record a detector's tracks of simulated people, for the streaming lifter to learn from."""
    common.check_outputs([out], [motion, model], overwrite)
    with needing_extra("train", "The simulator"):
        import numpy as np
        from rich.progress import track

        from evpose.model.bundle import DEFAULT_MODEL, Bundle
        from evpose.model.engines import Engines
        from evpose_sdk.datasets.tracks import record_track, save_tracks
        from evpose_sdk.sim.mocap import MotionLibrary

    engines = Engines(Bundle.load(model or DEFAULT_MODEL), "auto", None)
    library = MotionLibrary.load(motion) if motion else None
    tried = (
        record_track(
            engines,
            library,
            np.random.default_rng([seed, number]),
        )
        for number in track(range(count), "Tracking", transient=True)
    )
    if not (kept := list(filter(None, tried))):
        raise BadParameter("The detector followed nobody for long enough. Train it further.")
    save_tracks(out, kept)
    print(f"Wrote {len(kept)} tracks to {out}.")


@app.command(no_args_is_help=True)
def project(
    motion: Annotated[
        Path, Argument(help="Motion capture: an .npz, a BVH file or a folder of BVH.")
    ],
    out: File,
    views: Annotated[int, Option(min=1, help="Random cameras for each clip.")] = 4,
    seed: Seed = 0,
    overwrite: common.Overwrite = False,
) -> None:
    """Project motion capture to 2D keypoints, for the paper's STUNet."""
    common.check_outputs([out], [motion], overwrite)
    with needing_extra("train", "Projecting motion"):
        import numpy as np

        from evpose_sdk.datasets.sequences import from_motion, save_sequences
        from evpose_sdk.sim.mocap import MotionLibrary

    sequences = from_motion(MotionLibrary.load(motion), views, np.random.default_rng(seed))
    if not sequences:
        raise BadParameter(f"No clip of {motion} stays in front of a camera. Give more --views.")
    save_sequences(out, sequences)
    print(f"Wrote {len(sequences)} sequences to {out}.")


@app.command(no_args_is_help=True)
def human36m(
    poses: Annotated[Path, Argument(help="data_3d_h36m.npz, or data_3d_humaneva15.npz.")],
    keypoints: Annotated[Path, Argument(help="The matching data_2d_….npz.")],
    out: Folder,
    overwrite: common.Overwrite = False,
) -> None:
    """Prepare VideoPose3D's Human3.6M or HumanEva files as OUT/train.npz and OUT/test.npz."""
    common.check_outputs([out / "train.npz", out / "test.npz"], [poses, keypoints], overwrite)
    with needing_extra("train", "Preparing Human3.6M"):
        from evpose_sdk.datasets.human36m import read_videopose3d
        from evpose_sdk.datasets.sequences import save_sequences

    for split, sequences in read_videopose3d(poses, keypoints).items():
        save_sequences(out / f"{split}.npz", sequences)
        print(f"Wrote {len(sequences)} sequences to {out / split}.npz.")
