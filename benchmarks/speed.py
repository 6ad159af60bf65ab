"""The Tracker beside the DHP19 CNN, by stage, and on inputs that it was not tuned to."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import torch

import evpose
from benchmarks.common import cnn_s, in_packets, median_s, seconds_of_tracked_poses, table
from evpose.cli.summary import StageClock
from evpose.events import join_events
from evpose.model.engines import open_engine
from evpose_export.graph import trace
from evpose_export.quantise import to_int8
from evpose_sdk import load_checkpoint
from evpose_sdk.sim.sensor import Sensor
from testbed import scenes


def headline(rig, take):
    """The three take turns, so that a slow spell of the machine falls on all alike."""
    stretches, peer, rounds = in_packets(take), [], {"Tracker": [], "Tracker, `threads=1`": []}
    for _ in range(3):
        peer.append(cnn_s())
        for seconds, threads in zip(rounds.values(), (None, 1), strict=True):
            seconds += [*seconds_of_tracked_poses(evpose.Tracker(rig, threads=threads), stretches)]
    yield "DHP19 CNN, two views", f"{1000 * np.mean(peer):.1f}", "", ""
    for title, seconds in rounds.items():
        median, worst = 1000 * np.percentile(seconds, (50, 99))
        yield (
            title,
            f"{1000 * np.mean(seconds):.2f}",
            f"{median:.2f} / {worst:.2f}",
            f"{np.mean(peer) / np.mean(seconds):.0f}",
        )


def stages(rig, take):
    tracker, clock = evpose.Tracker(rig), StageClock()
    tracker.on_stage = clock
    count = len(scenes.poses_of(tracker, take))
    table(
        ["Stage", *clock.seconds],
        [["µs a pose", *(f"{1e6 * s / count:.0f}" for s in clock.seconds.values())]],
    )


def limit():
    """The detector's multiply-adds, over the int8 rate that one large convolution reaches."""

    def multiply_adds(module, blank):
        graph = onnx.shape_inference.infer_shapes(trace(module, {"input": blank}, [])).graph
        shapes = {
            v.name: [d.dim_value for d in v.type.tensor_type.shape.dim]
            for v in (*graph.value_info, *graph.output)
        }
        weights = {tensor.name: tensor.dims for tensor in graph.initializer}
        return sum(
            np.prod(shapes[n.output[0]]) * np.prod(weights[n.input[1]][1:])
            for n in graph.node
            if n.op_type == "Conv"
        )

    wide = torch.nn.Sequential(*(torch.nn.Conv2d(256, 256, 3, padding=1) for _ in range(8)))
    features = np.random.default_rng(0).random((1, 256, 48, 48), np.float32)
    engine = open_engine(
        to_int8(
            trace(wide, {"input": features}, []), features[None], "cpu", ()
        ).SerializeToString(),
        "cpu",
        1,
    )
    rate = multiply_adds(wide, features) / median_s(engine.run, 20)
    model = load_checkpoint("default")
    needed = multiply_adds(model, np.zeros((1, *model.spec.shape), np.uint8))
    print(
        f"\nThe detector needs {needed / 1e6:.0f} M multiply-adds a view. At {rate / 1e9:.0f} G a "
        f"second, that is {1e6 * needed / rate:.0f} µs."
    )


def at_rate(recording, rate_hz, rng):
    """The same person, with events left out, or repeated a pixel or two away."""
    events = recording.events
    events = np.repeat(
        events, rng.poisson(rate_hz * events["t"][-1] * 1e-6 / len(events), len(events))
    )
    for axis, side in zip("xy", recording.size, strict=True):
        events[axis] = (events[axis] + rng.integers(-2, 3, len(events), np.int16)).clip(0, side - 1)
    return replace(recording, events=events)


def loads():
    rng = np.random.default_rng(0)
    for size, rates in (((240, 180), (0.01, 0.3)), ((640, 480), (1,)), ((1280, 720), (1, 10, 30))):
        rig = scenes.rig_apart(76, size=size)
        take = scenes.exercising(rig, 1, 1.5, Sensor(noise_hz=0.02, hot_pixels=0))
        for rate in rates:
            yield (
                f"{size[0]}×{size[1]}",
                rate,
                "a person",
                *_load(rig, [at_rate(r, rate * 1e6, rng) for r in take]),
            )
    noisy = scenes.exercising(rig, 1, 1.5, Sensor(noise_hz=10))
    yield "1280×720", f"{len(noisy[0].events) / 1.5e6:.0f}", "mostly noise", *_load(rig, noisy)


def _load(rig, take):
    tracker, stretches, seconds = evpose.Tracker(rig), in_packets(take), []
    for pushes in stretches:
        began = time.perf_counter()
        for push in pushes:
            tracker.push(*push)
        seconds.append(time.perf_counter() - began)
    return f"{1000 * np.mean(seconds):.2f}", f"{0.01 / np.mean(seconds):.1f}"


def crowds():
    """People exercise on a grid of spots, 1.1 m apart."""
    spots = sorted(np.mgrid[-2:3, -2:3].reshape(2, -1).T * 1.1 + [0.3, 0.1], key=np.linalg.norm)
    for people, cameras in ((1, 4), (2, 2), (4, 4), (8, 8), (16, 8)):
        rig = scenes.corners(cameras)
        take = scenes.group(rig, spots[:people], 0)
        recordings = [SimpleNamespace(events=e, label_t_us=take.label_t_us) for e in take.events]
        tracker, stretches, seconds = evpose.Tracker(rig), in_packets(recordings), []
        for pushes in stretches:
            began = time.perf_counter()
            poses = [pose for push in pushes for pose in tracker.push(*push)]
            seconds.append(time.perf_counter() - began)
        mean_s = np.mean(seconds[100:])
        found = len(poses[-1].people)
        yield people, cameras, found, f"{1000 * mean_s:.2f}", f"{cnn_s() / mean_s:.0f}"


def packets(rig, take):
    for count in (10, 1000, 100_000, 1_000_000):
        events = [r.events[r.events["t"] < (2e6 if count == 10 else 1e9)] for r in take]
        pushes = sorted(
            (
                (part["t"][0], camera, part)
                for camera in (0, 1)
                for part in np.split(events[camera], range(count, len(events[camera]), count))
            ),
            key=lambda push: push[:2],
        )
        tracker, began = evpose.Tracker(rig), time.perf_counter()
        poses = sum(len(tracker.push(camera, part)) for _, camera, part in pushes)
        took = time.perf_counter() - began
        yield f"{count:,}", f"{1e6 * took / len(pushes):,.0f}", f"{1000 * took / poses:.2f}"


def main():
    rig = scenes.rig_apart(76)
    take = scenes.walking_about(rig, 1, 20)[0]
    print(
        f"\nSomeone walking about: {len(join_events([r.events for r in take])) / 40e6:.2f} M "
        "events a second from each camera."
    )
    table(["A stereo pose", "Mean, ms", "Median / p99, ms", "Times faster"], headline(rig, take))
    stages(rig, take)
    limit()
    table(
        ["Two sensors of", "M events a second each", "From", "ms a pose", "Times real time"],
        loads(),
    )
    table(["People", "Cameras", "Tracked at the end", "ms a pose", "Times faster"], crowds())
    table(["Events a packet", "µs a push", "ms a pose"], packets(rig, take))
