"""AEDAT 4, from iniVation's DV."""

from collections.abc import Iterator
from contextlib import contextmanager

import aedat

from evpose.events import EVENT_DTYPE
from evpose.io.sources.request import DamageError, Packets, Reading, Request


def read(request: Request) -> Reading:
    with _decoding():
        streams = aedat.Decoder(request.path).id_to_stream()
    cameras = [number for number in sorted(streams) if streams[number]["type"] == "events"]
    chosen = request.choose({str(index): number for index, number in enumerate(cameras)})

    def packets() -> Packets:
        length, count = request.path.stat().st_size, 0
        with _decoding():
            for packet in aedat.Decoder(request.path):
                count += len(packet.get("events", ()))
                if packet["stream_id"] == chosen:
                    # The decoder does not tell its place. An event takes about eight bytes.
                    yield packet["events"].view(EVENT_DTYPE), min(8 * count / length, 0.99)

    return (streams[chosen]["width"], streams[chosen]["height"]), packets


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in the decoder's Rust is no Exception, and its class cannot be imported.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise DamageError(str(error)) from error
        raise
