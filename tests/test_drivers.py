"""The cameras' libraries. Their own classes stand in for cameras, and refuse what they lack."""

from contextlib import ExitStack
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import dv_processing as dv
import neuromorphic_drivers
import numpy as np
import pytest

import evpose
from evpose import EvposeError
from evpose.events import as_events
from evpose.live import drivers, feeds
from testbed import writers
from testbed.support import events_of, wait_for

EVK4 = neuromorphic_drivers.prophesee_evk4
EVENT = events_of((7, 1, 2, 1))


def inivation(master, origin_us):
    capture = mock.create_autospec(dv.io.camera.SyncCameraInputBase, instance=True)
    capture.isMaster.return_value = master
    capture.getTimestampOffset.return_value = timedelta(microseconds=origin_us)
    capture.getNextEventBatch.return_value = writers.dv_store(events_of((origin_us + 7, 1, 2, 1)))
    return capture


def test_inivation_cameras_follow_whichever_leads_and_share_its_origin():
    early, primary, last = captures = [inivation(*one) for one in ((0, 100), (1, 900), (0, 900))]
    with mock.patch.object(dv.io.camera, "openSync", side_effect=captures) as connect:
        opened = drivers._open_inivation(["A", "B", "C"], True, ExitStack())
    assert connect.call_args_list == [mock.call(serial) for serial in "ABC"]
    assert primary.synchronizeWith.call_args_list == [mock.call(early), mock.call(last)]
    assert [as_events(read().events).tolist() for _, read in opened] == [[(907, 1, 2, 1)]] * 3


def test_inivation_cameras_without_their_cable_are_refused():
    with (
        mock.patch.object(dv.io.camera, "openSync", side_effect=[inivation(True, 0)] * 2),
        pytest.raises(EvposeError, match=r"2 of them lead the clock.*sync cable"),
    ):
        drivers._stream(mock.Mock(), ["inivation:A", "inivation:B"], True)


def test_an_evk4_without_a_serial_is_explained_and_not_listed(caplog):
    name, usb = (
        neuromorphic_drivers.Name.PROPHESEE_EVK4,
        next(iter(neuromorphic_drivers.Connection)),
    )
    listed = [
        neuromorphic_drivers.ListedDevice(name, usb, "1:2", None, "Access denied"),
        neuromorphic_drivers.ListedDevice(name, usb, "1:3", "00050423", None),
    ]
    with (
        mock.patch.object(neuromorphic_drivers, "list_devices", return_value=listed),
        mock.patch.object(dv.io.camera, "discover", return_value=[]),
    ):
        assert drivers.list_cameras() == ["evk4:00050423"]
    assert "Access denied" in caplog.text and "udev" in caplog.text


class Bench:
    """EVK4s on a cable, with a clock that only sleeping moves."""

    def __init__(self, monkeypatch, packet_at):
        self.now_s, self.opened, self._packet_at = 0.0, [], packet_at
        monkeypatch.setattr(drivers, "time", self)
        connect = mock.create_autospec(neuromorphic_drivers.open, side_effect=self._open)
        monkeypatch.setattr(neuromorphic_drivers, "open", connect)

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += max(seconds, 0.1)

    def _open(self, configuration, serial, **_):
        self.opened.append((serial, configuration.clock, self.now_s))
        device = mock.MagicMock(EVK4.PropheseeEvk4DeviceOptional)
        device.__enter__.return_value, device.__exit__.return_value = device, False
        device.properties.return_value = EVK4.Properties()
        device.__next__.side_effect = lambda: (None, self._packet_at(serial, self.now_s))
        return device

    def stream(self, serials, rounds):
        parent = mock.Mock(**{"poll.side_effect": [False] * rounds + [True]})
        drivers._stream(parent, [f"evk4:{serial}" for serial in serials], len(serials) > 1)
        return [call.args[0] for call in parent.send.call_args_list]


def evk4_packet(events=EVENT, overflows=None):
    fields = {"polarity_events": events, "polarity_events_overflow_indices": overflows}
    assert fields.keys() <= neuromorphic_drivers.Evt3Packet.__annotations__.keys()
    return SimpleNamespace(**fields)


def test_secondary_evk4s_are_ready_before_the_clock_starts_and_may_start_late(monkeypatch):
    bench = Bench(monkeypatch, lambda serial, s: evk4_packet() if serial != "C" or s > 7 else None)
    sizes, *packets = bench.stream("ABC", rounds=1)
    assert bench.opened == [
        ("B", EVK4.Clock.EXTERNAL, 0),
        ("C", EVK4.Clock.EXTERNAL, 0),
        ("A", EVK4.Clock.INTERNAL_WITH_OUTPUT_ENABLED, 1),
    ]
    assert sizes == [(1280, 720)] * 3 and [index for index, *_ in packets] == [0, 1, 2]


def test_a_secondary_that_never_starts_is_named(monkeypatch):
    bench = Bench(monkeypatch, lambda serial, _: evk4_packet() if serial == "A" else None)
    with pytest.raises(EvposeError, match=r"no events came from evk4:B in 10 s.*sync cable"):
        bench.stream("AB", rounds=1)


def test_overflows_are_counted_and_said_once(monkeypatch, caplog):
    packets = iter(
        [
            evk4_packet(),
            evk4_packet(None, np.array([0])),
            None,
            evk4_packet(EVENT, np.array([0, 1])),
            evk4_packet(EVENT, np.array([0])),
        ]
    )
    messages = Bench(monkeypatch, lambda *_: next(packets)).stream("A", rounds=5)
    assert [overflows for *_, overflows in messages[1:]] == [0, 3, 1]
    child = mock.Mock(**{"receive.side_effect": lambda _: messages.pop(0) if messages else None})
    monkeypatch.setattr(feeds, "Child", lambda *_: child)
    with evpose.Background(evpose.Tracker(), "evk4:A") as live:
        wait_for(lambda: live.overflows == (4,))
    assert caplog.text.count("evk4:A loses events") == 1
