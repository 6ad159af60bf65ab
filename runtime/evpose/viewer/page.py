"""The viewer's page, served with Viser. This runs as a child."""

import os
from collections.abc import Sequence
from multiprocessing.connection import Connection

import numpy as np

from evpose._util.child_process import serve
from evpose.errors import needing_extra
from evpose.events import NO_EVENTS
from evpose.geometry.camera import Camera
from evpose.skeleton import BONES

_PICTURE_HEIGHT = 300


def _show(parent: Connection, cameras: Sequence[Camera], host: str, port: int) -> None:
    # Viser announces itself on standard output, and the parent says it better.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with needing_extra("view", "--view"):
        import viser

        from evpose.io.sinks import drawing

    stage = drawing.Stage(cameras)
    server = viser.ViserServer(host, port, label="evpose", verbose=False)
    server.gui.configure_theme(
        control_width="large",
        dark_mode=True,
        show_logo=False,
        show_share_button=False,
    )
    server.gui.main_panel.dock_right()
    server.initial_camera.position = stage.middle + 1.7 * (stage.onlooker - stage.middle)
    server.initial_camera.look_at = stage.middle
    server.scene.add_line_segments("/floor", stage.floor, drawing.FAINT)
    server.scene.add_line_segments("/cameras", stage.frustums, drawing.TEXT)
    colours = np.repeat(np.array(drawing.BONE_COLOURS, np.uint8)[:, None], 2, axis=1)
    person = server.scene.add_line_segments(
        "/person", np.zeros((len(BONES), 2, 3)), colours, thickness=0.04
    )
    status = server.gui.add_markdown("Waiting for the first pose")
    blanks = [
        np.asarray(drawing.draw_view(NO_EVENTS, c.size, None, _PICTURE_HEIGHT)) for c in cameras
    ]
    pictures = [
        server.gui.add_image(blank, label=f"Camera {i}", format="jpeg")
        for i, blank in enumerate(blanks)
    ]
    parent.send(f"http://{host}:{server.get_port()}")
    os.nice(19)

    while not parent.poll(0 if server.get_clients() else 0.1):
        if not server.get_clients():
            continue
        parent.send("next")
        pose, events, rate_hz, latency_s = parent.recv()
        if pose is None:
            continue
        status.content = (
            f"### {pose.state}\n{rate_hz:.0f} poses a second, {1000 * latency_s:.1f} ms latency"
        )
        person.visible = pose.xyz is not None
        if pose.xyz is not None:
            person.points = (pose.xyz @ stage.rotation.T)[BONES].astype(np.float32)
        for index, picture in enumerate(pictures):
            pixels = None if pose.pixels is None else pose.pixels[index]
            picture.image = np.asarray(
                drawing.draw_view(events[index], cameras[index].size, pixels, _PICTURE_HEIGHT)
            )


if __name__ == "__main__":
    serve(_show)
