"""The cameras' own libraries. They can hang while they hold the GIL, so this runs as a child."""

import re
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from multiprocessing.connection import Connection
from typing import Any

from evpose._util.child_process import serve
from evpose.errors import SourceError, needing_extra

#: A sensor's size, and a function that gives its next events, or None if there are none yet.
Opened = tuple[tuple[int, int], Callable[[], Any]]

_ADDRESS = re.compile(r"(inivation|evk4):(.*)|(tcp)://(.+:\d+)")
_POLL_S = 0.001
_PACKET_US = 2000
_USB_BUFFERS = 256  # 32 MB; the default is sixteen times that


def is_camera(source: object) -> bool:
    return isinstance(source, str) and bool(_ADDRESS.fullmatch(source))


def list_cameras() -> list[str]:
    """The addresses of the cameras that the installed drivers find."""
    found: list[str] = []
    with suppress(ImportError):
        import dv_processing

        found += [
            f"inivation:{device.serialNumber}" for device in dv_processing.io.camera.discover()
        ]
    with suppress(ImportError, RuntimeError):  # the second where there is no USB bus
        import neuromorphic_drivers

        devices = neuromorphic_drivers.list_devices()
        evk4 = neuromorphic_drivers.Name.PROPHESEE_EVK4
        found += [f"evk4:{device.serial}" for device in devices if device.name == evk4]
    return found


def _dv() -> Any:
    with needing_extra("inivation", "An iniVation camera or stream"):
        import dv_processing
    return dv_processing


def _from_dv(capture: Any) -> Opened:
    def read() -> Any:
        if not capture.isRunning():
            raise RuntimeError("the stream has ended")
        batch = capture.getNextEventBatch()
        return batch.numpy() if batch is not None and len(batch) else None

    if not capture.isEventStreamAvailable():
        raise RuntimeError("it gives no events")
    return capture.getEventResolution(), read


def _open_network(addresses: Sequence[str], sync: bool, stack: ExitStack) -> list[Opened]:
    places = [address.rsplit(":", 1) for address in addresses]
    return [
        _from_dv(_dv().io.NetworkReader(socket.gethostbyname(host), int(port)))
        for host, port in places
    ]


def _open_inivation(serials: Sequence[str], sync: bool, stack: ExitStack) -> list[Opened]:
    camera = _dv().io.camera
    connect = camera.openSync if sync else camera.open
    captures = [connect(serial) if serial else camera.open() for serial in serials]
    if sync:
        camera.synchronizeAnyTwo(*captures)
    for capture in captures:
        capture.setTimeInterval(timedelta(microseconds=_PACKET_US))
    return [_from_dv(capture) for capture in captures]


def _open_evk4(serials: Sequence[str], sync: bool, stack: ExitStack) -> list[Opened]:
    with needing_extra("prophesee", "An EVK4"):
        import neuromorphic_drivers as drivers

    evk4 = drivers.prophesee_evk4
    clocks = (
        [evk4.Clock.INTERNAL_WITH_OUTPUT_ENABLED, evk4.Clock.EXTERNAL]
        if sync
        else [evk4.Clock.INTERNAL]
    )

    def connect(serial: str, clock: Any) -> Opened:
        device = drivers.open(
            configuration=evk4.Configuration(clock=clock),
            iterator_timeout=_POLL_S,
            serial=serial or None,
            ring_configuration=evk4.RingConfiguration(ring_length=_USB_BUFFERS),
        )
        properties = stack.enter_context(device).properties()

        def read() -> Any:
            _, packet = next(device)
            return None if packet is None else packet.polarity_events

        return (properties.width, properties.height), read

    # The secondary has to be waiting before the primary's clock starts.
    return [connect(*pair) for pair in reversed(list(zip(serials, clocks, strict=True)))][::-1]


_OPENERS = {"tcp": _open_network, "inivation": _open_inivation, "evk4": _open_evk4}


def _stream(parent: Connection, addresses: Sequence[str], sync: bool) -> None:
    """Send the sensors' sizes, and then (index, events) until the parent hangs up."""
    kinds, names = zip(
        *(re.split(":/*", address, maxsplit=1) for address in addresses), strict=True
    )
    if len(set(kinds)) > 1:
        raise SourceError("a sync cable joins only cameras of one make")
    try:
        with ExitStack() as stack:
            opened = _OPENERS[kinds[0]](names, sync, stack)
            parent.send([size for size, _ in opened])
            while not parent.poll():
                packets = [(index, read()) for index, (_, read) in enumerate(opened)]
                fresh = [packet for packet in packets if packet[1] is not None]
                for packet in fresh:
                    parent.send(packet)
                if not fresh:
                    time.sleep(_POLL_S)
    except (RuntimeError, ValueError, OSError) as error:
        raise SourceError(str(error).partition("Stacktrace")[0].strip()) from None


if __name__ == "__main__":
    serve(_stream)
