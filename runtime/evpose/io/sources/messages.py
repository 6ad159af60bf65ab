"""ROS messages that carry events, decoded from their serialised bytes."""

import struct
from functools import cache
from typing import Any

import numpy as np

from evpose._util.jit import kernel
from evpose.errors import SourceError, needing_extra
from evpose.events import EVENT_DTYPE, NO_EVENTS, Size
from evpose.io.sources import evt
from evpose.io.sources.aedat3 import decode_caer
from evpose.io.sources.request import DamageError

_PACKET = "event_camera_msgs/msg/EventPacket"
_PACKET_FIELDS = (
    *("std_msgs/Header header", "uint32 height", "uint32 width", "uint64 seq", "uint64 time_base"),
    *("string encoding", "bool is_bigendian", "uint8[] events"),
)


def carries_events(message_type: str) -> bool:
    return message_type.endswith(("/EventPacket", "/EventArray"))


class MessageDecoder:
    """For one topic's messages, in order."""

    def __init__(self, message_type: str, ros1: bool) -> None:
        # event_array_msgs is the earlier name of event_camera_msgs.
        self._encoded = message_type.endswith("Packet") or message_type.startswith(
            "event_array_msgs"
        )
        self._ros1, self._state = ros1, evt.new_state()

    def __call__(self, raw: bytes) -> tuple[Size, np.ndarray]:
        return self._packet(raw) if self._encoded else self._array(raw)

    def _packet(self, raw: bytes) -> tuple[Size, np.ndarray]:
        store = _typestore(self._ros1)
        try:
            message = (store.deserialize_ros1 if self._ros1 else store.deserialize_cdr)(
                raw, _PACKET
            )
        except Exception as error:  # its errors share no narrower base
            raise DamageError(f"a message is malformed: {error}") from error

        def words(dtype: str) -> np.ndarray:
            return np.frombuffer(
                bytearray(message.events), dtype, len(message.events) // int(dtype[2])
            )

        base_ns, encoding = message.time_base % 2**63, message.encoding
        if encoding == "evt3":
            events = evt.decode_evt3(words("<u2"), self._state)
        elif encoding == "libcaer_cmp":
            events = evt.decode_libcaer_compressed(words("<u2"), self._state, base_ns // 1000)
        elif encoding == "libcaer":
            events = decode_caer(words("<i8"), base_ns // 1000)
        elif encoding == "mono":
            events = _decode_mono(words("<i8"), base_ns)
        elif encoding == "trigger":
            events = NO_EVENTS
        else:
            raise SourceError(
                f"The events are encoded as {encoding!r}. evpose reads evt3, mono, libcaer and "
                "libcaer_cmp."
            )
        return (message.width, message.height), events

    def _array(self, raw: bytes) -> tuple[Size, np.ndarray]:
        """A library would build an object for every event."""
        try:
            # Both versions have twelve bytes before the frame's name. ROS 2 pads that to four.
            start = 16 + struct.unpack_from("<I", raw, 12)[0]
            start += 0 if self._ros1 else -start % 4
            height, width, count = struct.unpack_from("<3I", raw, start)
        except struct.error as error:
            raise DamageError("a message is too short") from error
        stride, body = 13 if self._ros1 else 16, raw[start + 12 :]
        if count * stride > len(body) + stride - 13:
            raise DamageError("a message is too short")
        return (width, height), _decode_array(np.frombuffer(body, np.uint8), count, stride)


@cache
def _typestore(ros1: bool) -> Any:
    """Bags need not carry their types' definitions."""
    with needing_extra("formats", "Reading ROS messages"):
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg("\n".join(_PACKET_FIELDS), _PACKET))
    return store


@kernel
def _decode_mono(words: np.ndarray, base_ns: int) -> np.ndarray:
    events = np.empty(len(words), EVENT_DTYPE)
    for index, word in enumerate(words):
        t = (base_ns + (word & 0xFFFFFFFF)) // 1000
        evt.put(events, index, t, word >> 32 & 65535, word >> 48 & 32767, word >> 63 & 1)
    return events


@kernel
def _decode_array(body: np.ndarray, count: int, stride: int) -> np.ndarray:
    events = np.empty(count, EVENT_DTYPE)
    for index in range(count):
        start = index * stride
        # In ROS 2, each x but the first moves up into the padding of the event before.
        place = start - 2 * (stride == 16 and index > 0)
        t = (
            evt.little_endian(body, start + 4, 4) * 1_000_000
            + evt.little_endian(body, start + 8, 4) // 1000
        )
        x, y = evt.little_endian(body, place, 2), evt.little_endian(body, place + 2, 2)
        evt.put(events, index, t, x, y, body[start + 12] > 0)
    return events
