"""Turns DHP19 into labelled recordings, in parallel, and resumes where a run stopped."""

from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

from rich.progress import track

from evpose.errors import SourceError
from evpose.geometry.rig import Rig
from evpose_sdk.datasets import dhp19, event_point_pose
from evpose_sdk.datasets.dhp19_frames import LAST_TRAINING_SUBJECT, load_rig
from evpose_sdk.datasets.folders import RIG_FILE, camera_file


def prepare_dhp19(
    root: Path, matrices: Path, out: Path, last_label: bool, workers: int | None
) -> tuple[int, list[str]]:
    """Return how many recordings there are now, and the names of those that are unusable."""
    raw = (root / "DVS_movies").is_dir()
    movies = list(
        dhp19.find_movies(root) if raw else event_point_pose.find_movies(root, last_label)
    )
    if not movies:
        raise SourceError(
            f"{root} holds neither DVS_movies with Vicon_data, nor EventPointPose's folders such "
            "as train_MeanLabel."
        )
    rig, unusable = load_rig(matrices), []
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        jobs = {}
        for numbers, path in movies:
            folder = out / ("train" if numbers[0] <= LAST_TRAINING_SUBJECT else "test")
            name = "S{}_{}_{}".format(*numbers) + ("-last" if last_label else "")
            rig.save(folder / RIG_FILE)
            if not camera_file(folder, name, 1).exists():
                jobs[
                    pool.submit(_prepare_one, path, numbers, rig, raw, last_label, folder, name)
                ] = name
        try:
            for job in track(as_completed(jobs), "Preparing", len(jobs), transient=True):
                if not job.result():
                    unusable.append(jobs[job])
        finally:
            pool.shutdown(cancel_futures=True)
    return len(movies) - len(unusable), sorted(unusable)


def _prepare_one(
    path: Path,
    numbers: tuple[int, ...],
    rig: Rig,
    raw: bool,
    last_label: bool,
    folder: Path,
    name: str,
) -> bool:
    recordings = (dhp19 if raw else event_point_pose).convert(path, numbers, rig, last_label)
    for camera, recording in enumerate(recordings):
        recording.save(camera_file(folder, name, camera))
    return bool(recordings)
