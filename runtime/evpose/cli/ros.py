"""evpose-ros: a ROS 2 node round the live loop."""

from operator import gt
from queue import SimpleQueue
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from evpose.cli import common
from evpose.cli.common import BackendName
from evpose.errors import EvposeError

if TYPE_CHECKING:
    from collections.abc import Iterator

    import numpy as np

    from evpose.pose import Pose
    from evpose.tracker import Tracker

app = common.App()


@app.command(no_args_is_help=True, context_settings={"ignore_unknown_options": True})
def main(
    cam: Annotated[
        list[str] | None,
        Option(
            metavar="SOURCE",
            help="A topic, such as /left/events, or a camera's address. Repeat it for each "
            "camera, in the rig's order.",
        ),
    ] = None,
    cam0: common.Cam0 = None,
    cam1: common.Cam1 = None,
    rig: common.RigFiles = None,
    up: common.UpAxis = None,
    message_type: Annotated[
        str, Option(help="The topics' type.")
    ] = "event_camera_msgs/msg/EventPacket",
    frame: Annotated[str, Option(help="The name of the rig's world frame.")] = "world",
    sync: Annotated[bool, Option("--sync", help="The cameras share a clock.")] = False,
    model: common.ModelFile = None,
    backend: common.BackendOption = BackendName.auto,
    rate: Annotated[float, Option(help="Poses a second.")] = 100,
    unit: common.Unit = None,
    cameras: common.Cameras = None,
    ros_arguments: Annotated[
        list[str] | None, Argument(help="--ros-args and what follows it.")
    ] = None,
    version: common.Version = False,
) -> None:
    """Publish poses, TF frames, markers and diagnostics from event topics or cameras."""
    names = common.sources_from(cam, cam0, cam1)
    if not (names and rig):
        raise typer.BadParameter("Give --cam for each camera, and --rig.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise typer.BadParameter(f"{twice[0]} was given twice. Give each camera its own source.")
    try:
        import rclpy
    except ModuleNotFoundError as error:
        raise EvposeError(
            "This needs ROS 2: source its setup file, in a venv made with --system-site-packages."
        ) from error
    from evpose.tracker import Tracker

    loaded = common.load_rig(rig, unit, cameras, None)
    common.check_cameras(loaded, names, first_alone=bool(cam0))
    tracker = Tracker(loaded, model, backend.value, rate, up=up)
    rclpy.init(args=["evpose-ros", *(ros_arguments or [])])
    try:
        _spin(rclpy.create_node("evpose"), tracker, names, message_type, frame, sync)
    except (KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
        pass
    finally:
        rclpy.try_shutdown()
        tracker.close()


def _spin(
    node: Any, tracker: "Tracker", names: list[str], message_type: str, frame: str, sync: bool
) -> None:
    import rclpy
    from rosidl_runtime_py import set_message_fields
    from rosidl_runtime_py.utilities import get_message

    from evpose.io.sinks.ros_messages import TYPES, MessageMaker
    from evpose.io.sources.messages import MessageDecoder
    from evpose.live.background import Background
    from evpose.live.drivers import is_camera

    def subscribe(camera: int, topic: str) -> "Iterator[np.ndarray]":
        inbox: SimpleQueue[bytes] = SimpleQueue()
        profile = rclpy.qos.QoSProfile(
            depth=100, reliability=rclpy.qos.ReliabilityPolicy.BEST_EFFORT
        )
        node.create_subscription(get_message(message_type), topic, inbox.put, profile, raw=True)

        def packets() -> "Iterator[np.ndarray]":
            for size, events in map(MessageDecoder(message_type, ros1=False), iter(inbox.get, b"")):
                lens = tracker.cameras[camera]  # where its size is a guess, it need only fit
                if size != lens.size and (lens.size_stated or any(map(gt, size, lens.size))):
                    raise EvposeError(
                        f"{topic} is from a sensor of {size}, but the rig is for "
                        f"{tracker.cameras[camera].size}."
                    )
                yield events

        return packets()

    def publish(pose: "Pose") -> None:
        faults = [f"camera {index} is lost" for index, up in enumerate(live.connected) if not up]
        faults += [] if tracker.rig_fits else ["the cameras disagree"]
        for topic, fields in make(
            pose, faults, {"skipped": live.skipped, "thinned": live.thinned}
        ).items():
            message = get_message(TYPES[topic])()
            set_message_fields(message, fields)
            publishers[topic].publish(message)

    make = MessageMaker(tracker, frame)
    publishers = {
        topic: node.create_publisher(get_message(name), topic, 10) for topic, name in TYPES.items()
    }
    sources = [
        name if is_camera(name) else subscribe(index, name) for index, name in enumerate(names)
    ]
    live = Background(tracker, *sources, on_pose=publish, sync=sync, start=False)
    with live:
        while rclpy.ok() and not live.wait(0):
            rclpy.spin_once(node, timeout_sec=0.1)
