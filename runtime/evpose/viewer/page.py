"""The viewer's page, served with Viser. This runs as a child."""

import os
from collections.abc import Sequence
from multiprocessing.connection import Connection

import numpy as np

from evpose._util.child_process import serve
from evpose.errors import needing_extra
from evpose.geometry.camera import Camera


def _show(
    parent: Connection, cameras: Sequence[Camera], up: np.ndarray, host: str, port: int
) -> None:
    # Viser announces itself on standard output, and the parent says it better.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with needing_extra("view", "--view"):
        import viser

        from evpose.viewer.scene import Scene

    server = viser.ViserServer(host, port, label="evpose", verbose=False)
    scene = Scene(server, cameras, up)
    parent.send(f"http://{host}:{server.get_port()}")
    os.nice(19)

    while not parent.poll(0 if server.get_clients() else 0.1):
        if not server.get_clients():
            continue
        parent.send("next")
        pose, *details = parent.recv()
        if pose is not None:
            scene.show(pose, *details)


if __name__ == "__main__":
    serve(_show)
