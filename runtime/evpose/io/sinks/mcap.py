"""MCAP with ROS 2 messages, for Foxglove and `ros2 bag play`."""

from collections.abc import Sequence

from mcap_ros2.writer import Writer
from rosbags.typesys import Stores, get_typestore

from evpose._util.files import PathLike, create
from evpose.geometry.camera import Camera
from evpose.io.sinks.base import Sink
from evpose.io.sinks.ros_messages import DIAGNOSTICS, TYPES, MessageMaker
from evpose.pose import Pose

_CHUNK_BYTES = 1 << 16  # about a fifth of a second, which is what a crash loses


class McapSink(Sink):
    def __init__(self, path: PathLike, overwrite: bool, cameras: Sequence[Camera]) -> None:
        self._file = create(path, overwrite)
        self._writer, self._make = Writer(self._file, _CHUNK_BYTES), MessageMaker(cameras)
        store = get_typestore(Stores.ROS2_HUMBLE)
        self._schemas = {
            topic: self._writer.register_msgdef(name, store.generate_msgdef(name, ros_version=2)[0])
            for topic, name in TYPES.items()
        }

    def write(self, pose: Pose) -> None:
        for topic, message in self._make(pose).items():
            if topic == DIAGNOSTICS:
                # rclpy takes a byte as bytes, and this writer as a number.
                message["status"][0]["level"] = ord(message["status"][0]["level"])
            self._writer.write_message(
                topic, self._schemas[topic], message, max(1000 * pose.t_us, 0)
            )
        self._file.flush()

    def close(self) -> None:
        with self._file:
            self._writer.finish()
