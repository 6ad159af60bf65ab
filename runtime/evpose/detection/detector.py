"""Runs the detector on all the ROIs of an instant: in one batch on a GPU, or on several threads."""

import math
from collections.abc import Sequence

import numpy as np

from evpose._util.jit import fast_kernel
from evpose._util.timing import StageListener, untimed
from evpose._util.workers import WorkerPool
from evpose.detection.keypoints import DETECTION_DTYPE, decode
from evpose.detection.masking import blank_others
from evpose.detection.roi import ROI, to_sensor
from evpose.frontend.raster import Raster
from evpose.model.engines import Engines
from evpose.model.spec import SurfaceSpec
from evpose.scene import NOBODY, SceneState, live_tracks
from evpose.skeleton import JOINT_COUNT, MIRROR

#: An ROI's keypoints and their expected errors, in the sensor's pixels.
DETECTION = np.dtype(
    [
        ("camera", "i8"),
        ("track", "i8"),  # the row of the track that asked for it, or `NOBODY`
        ("turn", "f8"),
        ("wide", "i8"),
        ("pixels", "f8", (JOINT_COUNT, 2)),
        ("errors", "f8", (JOINT_COUNT,)),
        ("presence", "f8"),  # log-odds that someone is there
        ("swapped", "f8"),  # log-odds that left and right are the wrong way round
    ]
)
_NONE = np.zeros(0, DETECTION)


class Detector:
    def __init__(self, engines: Engines, pool: WorkerPool) -> None:
        self._spec, self._pool = engines.detector, pool
        self._engines = engines.detectors(engines.threads)

    def warm_up(self, scene: SceneState) -> None:
        if isinstance(self._spec, SurfaceSpec):
            shown = self._engines[0].inputs[0][0]
            blank_others(scene, np.zeros(1, ROI)[0], self._spec.empty_level, shown)

    def run(
        self,
        rasters: Sequence[Raster],
        scene: SceneState,
        rois: np.ndarray,
        t_us: int,
        done: StageListener = untimed,
    ) -> np.ndarray:
        """One detection for each ROI, whose box becomes the one that was really shown."""
        count, spec = len(rois), self._spec
        if not count:
            return _NONE
        decoded, shares = np.empty(count, DETECTION_DTYPE), min(count, len(self._engines))
        cameras, boxes, turns = rois["camera"].tolist(), rois["box"], rois["turn"].tolist()
        tracks, crowd = rois["track"].tolist(), live_tracks(scene) > 1

        def work(share: int) -> None:
            engine, timed = self._engines[share], untimed if share else done
            batch, end = engine.inputs[0], count * (share + 1) // shares
            for start in range(count * share // shares, end, len(batch)):
                rows = min(len(batch), end - start)
                for index in range(start, start + rows):
                    shown, raster = batch[index - start], rasters[cameras[index]]
                    boxes[index] = raster.draw(t_us, boxes[index], shown, turns[index])
                    if isinstance(spec, SurfaceSpec) and (crowd or tracks[index] == NOBODY):
                        blank_others(scene, rois[index], spec.empty_level, shown)
                timed("rasterise")
                outputs = engine.run(rows)
                timed("detect")
                decode(spec, outputs, decoded[start : start + rows])
                timed("keypoints")

        self._pool.run(work, shares)
        done("detect")
        detections = np.empty(count, DETECTION)
        _place(decoded, rois, detections)
        return detections


@fast_kernel
def _place(decoded: np.ndarray, rois: np.ndarray, detections: np.ndarray) -> None:
    for index in range(len(rois)):
        roi, found, detection = rois[index], decoded[index], detections[index]
        detection.camera, detection.track, detection.turn = roi.camera, roi.track, roi.turn
        detection.presence, detection.swapped = found.presence, found.swapped
        detection.wide = roi.wide
        cos, sin = math.cos(roi.turn), math.sin(roi.turn)
        for joint in range(JOINT_COUNT):
            shown = MIRROR[joint] if roi.box[2] < 0 else joint
            x, y = to_sensor(roi.box, cos, sin, found.joints[shown, 0], found.joints[shown, 1])
            detection.pixels[joint, 0], detection.pixels[joint, 1] = x, y
            detection.errors[joint] = found.errors[shown] * abs(roi.box[2])
