"""MCAP with ROS 2 messages, for Foxglove and `ros2 bag play`."""

from contextlib import closing

from mcap_ros2.writer import Writer
from rosbags.typesys import Stores, get_typestore

from evpose._util.files import PathLike
from evpose.io.sinks.base import FileSink, Stream
from evpose.io.sinks.ros_messages import DIAGNOSTICS, TYPES, MessageMaker
from evpose.pose import Pose
from evpose.tracker import Tracker

_CHUNK_BYTES = 1 << 16  # about a fifth of a second of one person, which is what a crash loses


class McapSink(FileSink):
    def __init__(self, path: PathLike, tracker: Tracker, overwrite: bool) -> None:
        super().__init__(path, tracker, overwrite)
        self._stream = Stream(self._file)
        self._writer = Writer(self._stream, _CHUNK_BYTES)  # type: ignore[arg-type]
        self._make = MessageMaker(tracker)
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
        self._stream.commit()

    def close(self) -> None:
        with closing(self._stream):
            self._writer.finish()
