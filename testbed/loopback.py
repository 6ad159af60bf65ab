"""A camera on this machine: dv-processing's network writer, playing a recording over and over.

python -m testbed.loopback RECORDING PORT
"""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import count

import msgspec
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from testbed.support import ROOT

PACKET_US = 2000
_FIRST_MESSAGE = {
    "type": "ViewerCameraMessage",
    **{"wxyz": (1, 0, 0, 0), "fov": 1, "near": 0.1, "far": 99, "image_height": 9, "image_width": 9},
    **{"position": (3, 0, 1), "look_at": (0, 0, 1), "up_direction": (0, 0, 1)},
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def camera(recording, port):
    command = [sys.executable, "-m", "testbed.loopback", str(recording), str(port)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


@contextmanager
def watching(url):
    """Take the viewer's messages as a browser would."""

    def drain():
        with suppress(ConnectionClosed):
            while True:
                page.recv()

    protocol = f"viser-v{version('viser')}"
    with connect(
        url.replace("http", "ws"), subprotocols=[protocol], proxy=None, max_size=None
    ) as page:
        page.send(msgspec.msgpack.encode(_FIRST_MESSAGE))
        threading.Thread(target=drain, daemon=True).start()
        yield


def paced(events, packet_us):
    began = time.monotonic()
    for number, packet in enumerate(_packets(events, packet_us), 1):
        time.sleep(max(began + number * packet_us * 1e-6 - time.monotonic(), 0))
        yield packet


def _packets(events, packet_us):
    return np.split(
        events, np.searchsorted(events["t"], range(packet_us, events["t"][-1], packet_us))
    )


def play(recording, port):
    import dv_processing as dv

    stored = np.load(recording)
    events, size = stored["events"], (int(stored["width"]), int(stored["height"]))
    packets = [part.tolist() for part in _packets(events, PACKET_US)]
    stream = dv.io.Stream.EventStream(0, "events", "loopback", size)
    writer = dv.io.NetworkWriter("127.0.0.1", port, stream)
    print("ready", flush=True)
    # The place in the recording follows the machine's clock, so two cameras show the same instant.
    first = time.monotonic_ns() // 1000 // PACKET_US
    for number in count(first):
        store, laps = dv.EventStore(), number - number % len(packets)
        for t, x, y, p in packets[number - laps]:
            store.push_back(t + (laps - first + len(packets)) * PACKET_US, x, y, p)
        time.sleep(max((number + 1) * PACKET_US * 1e-6 - time.monotonic(), 0))
        writer.writeEvents(store)


if __name__ == "__main__":
    play(sys.argv[1], int(sys.argv[2]))
