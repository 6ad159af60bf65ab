"""The cameras' own libraries. They can hang while they hold the GIL, so this runs as a child."""

import logging
import re
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from evpose._util.child_process import serve
from evpose.errors import SourceError, needing_extra


class Packet(NamedTuple):
    events: Any
    #: How often the driver's buffer was full, and lost events, since the last packet.
    overflows: int = 0


#: A sensor's size, and a function that gives its next packet, or None if there is none yet.
Opened = tuple[tuple[int, int], Callable[[], Packet | None]]

_ADDRESS = re.compile(r"(inivation|evk4):(.*)|(tcp)://(.+:\d+)")
_POLL_S = 0.001
_PACKET_US = 2000
_USB_BUFFERS = 256  # 32 MB; the default is sixteen times that
#: The driver's own examples leave a secondary EVK4 this long to be ready for the primary's clock.
_SECONDARY_READY_S = 1.0
#: How long cameras on a sync cable may take to send their first events.
_SYNC_START_S = 10.0

_log = logging.getLogger("evpose")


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

        for device in neuromorphic_drivers.list_devices():
            if device.name != neuromorphic_drivers.Name.PROPHESEE_EVK4:
                continue
            if device.serial is not None:
                found.append(f"evk4:{device.serial}")
            else:
                _log.warning(
                    "An EVK4 is plugged in, but cannot be opened (%s). Close any program that is "
                    "using it. On Linux, run neuromorphic-drivers-install-udev-rules once.",
                    device.error,
                )
    return found


def _dv() -> Any:
    with needing_extra("inivation", "An iniVation camera or stream"):
        import dv_processing
    return dv_processing


def _from_dv(capture: Any, primary: Any = None) -> Opened:
    def read() -> Packet | None:
        if not capture.isRunning():
            raise RuntimeError("the stream has ended")
        batch = capture.getNextEventBatch()
        if batch is None or not len(batch):
            return None
        events = batch.numpy()
        # Python can only synchronise two cameras at a time. Each time, the cable resets every
        # clock, but only those two are given the new origin.
        if primary and (lag := primary.getTimestampOffset() - capture.getTimestampOffset()):
            events = events.copy()
            events["timestamp"] += lag // timedelta(microseconds=1)
        return Packet(events)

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
    primary = None
    if sync:
        primaries = [capture for capture in captures if capture.isMaster()]
        if len(primaries) != 1:
            raise RuntimeError(
                f"{len(primaries)} of them lead the clock, not one. Check the sync cables"
            )
        (primary,) = primaries
        for capture in captures:
            if capture is not primary:
                primary.synchronizeWith(capture)
    for capture in captures:
        capture.setTimeInterval(timedelta(microseconds=_PACKET_US))
    return [_from_dv(capture, primary) for capture in captures]


def _open_evk4(serials: Sequence[str], sync: bool, stack: ExitStack) -> list[Opened]:
    with needing_extra("prophesee", "An EVK4"):
        import neuromorphic_drivers as drivers

    evk4 = drivers.prophesee_evk4

    def connect(serial: str, clock: Any) -> Any:
        device = drivers.open(
            configuration=evk4.Configuration(clock=clock),
            iterator_timeout=_POLL_S,
            serial=serial or None,
            ring_configuration=evk4.RingConfiguration(ring_length=_USB_BUFFERS),
        )
        return stack.enter_context(device)

    if not sync:
        return [_from_evk4(connect(serial, evk4.Clock.INTERNAL)) for serial in serials]
    secondaries = [connect(serial, evk4.Clock.EXTERNAL) for serial in serials[1:]]
    time.sleep(_SECONDARY_READY_S)
    primary = connect(serials[0], evk4.Clock.INTERNAL_WITH_OUTPUT_ENABLED)
    for device in secondaries:
        device.clear_backlog(until=0)  # what they saw before their clock started
    return [_from_evk4(device) for device in (primary, *secondaries)]


def _from_evk4(device: Any) -> Opened:
    overflows = 0

    def read() -> Packet | None:
        nonlocal overflows
        _, packet = next(device)
        if packet is None:
            return None
        if packet.polarity_events_overflow_indices is not None:
            overflows += len(packet.polarity_events_overflow_indices)
        if packet.polarity_events is None:
            return None
        counted, overflows = overflows, 0
        return Packet(packet.polarity_events, counted)

    properties = device.properties()
    return (properties.width, properties.height), read


_OPENERS = {"tcp": _open_network, "inivation": _open_inivation, "evk4": _open_evk4}


def _await_first_events(opened: Sequence[Opened], addresses: Sequence[str]) -> None:
    """A secondary starts late, and must not be taken for a camera that has stalled."""
    silent, deadline = set(range(len(opened))), time.monotonic() + _SYNC_START_S
    while silent := silent - {index for index, (_, read) in enumerate(opened) if read()}:
        if time.monotonic() > deadline:
            names = " and ".join(addresses[index] for index in sorted(silent))
            raise RuntimeError(
                f"no events came from {names} in {_SYNC_START_S:g} s. Check the sync cable, which "
                "must lead from the first camera to the others"
            )
        time.sleep(_POLL_S)


def _stream(parent: Connection, addresses: Sequence[str], sync: bool) -> None:
    """Send the sensors' sizes, and then (index, events, overflows) until the parent hangs up."""
    kinds, names = zip(
        *(re.split(":/*", address, maxsplit=1) for address in addresses), strict=True
    )
    if len(set(kinds)) > 1:
        raise SourceError("a sync cable joins only cameras of one make")
    try:
        with ExitStack() as stack:
            opened = _OPENERS[kinds[0]](names, sync, stack)
            if sync and kinds[0] != "tcp":  # a stream was started by its server
                _await_first_events(opened, addresses)
            parent.send([size for size, _ in opened])
            while not parent.poll():
                packets = [read() for _, read in opened]
                fresh = [(index, *packet) for index, packet in enumerate(packets) if packet]
                for packet in fresh:
                    parent.send(packet)
                if not fresh:
                    time.sleep(_POLL_S)
    except (RuntimeError, ValueError, OSError) as error:
        raise SourceError(str(error).partition("Stacktrace")[0].strip()) from None


if __name__ == "__main__":
    serve(_stream)
