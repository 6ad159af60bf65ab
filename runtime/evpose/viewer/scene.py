"""What the viewer's page shows: everyone in 3D, and each camera's events."""

from collections.abc import Sequence

import numpy as np
import viser

from evpose.events import NO_EVENTS
from evpose.geometry.camera import Camera
from evpose.io.sinks import drawing
from evpose.io.sinks.base import headline
from evpose.pose import Pose
from evpose.skeleton import BONES

_PICTURE_HEIGHT = 300
_COLOURS = np.repeat(np.array(drawing.BONE_COLOURS, np.uint8)[:, None], 2, axis=1)
_ABOVE_HEAD = np.array([0, 0, 0.2])


class Scene:
    def __init__(
        self, server: viser.ViserServer, cameras: Sequence[Camera], up: np.ndarray
    ) -> None:
        self._server, self._cameras = server, cameras
        server.gui.configure_theme(
            control_width="large", dark_mode=True, show_logo=False, show_share_button=False
        )
        server.gui.main_panel.dock_right()
        self._set_stage(up)
        self._people: dict[int | None, tuple[viser.LineSegmentsHandle, viser.LabelHandle]] = {}
        self._status = server.gui.add_markdown("Waiting for the first pose")
        blanks = [drawing.draw_view(NO_EVENTS, c.size, None, _PICTURE_HEIGHT) for c in cameras]
        self._pictures = [
            server.gui.add_image(np.asarray(blank), label=f"Camera {index}", format="jpeg")
            for index, blank in enumerate(blanks)
        ]

    def show(
        self,
        pose: Pose,
        up: np.ndarray,
        events: Sequence[np.ndarray],
        rate_hz: float,
        latency_s: float,
    ) -> None:
        if not np.array_equal(up, self._up):
            self._set_stage(up)
        self._status.content = (
            f"### {headline(pose)}\n{rate_hz:.0f} poses a second, {1000 * latency_s:.1f} ms latency"
        )
        for gone in self._people.keys() - {person.id for person in pose.people}:
            for handle in self._people.pop(gone):
                handle.remove()
        for person in pose.people:
            self._show_person(person, named=bool(pose.others))
        for index, (camera, picture) in enumerate(zip(self._cameras, self._pictures, strict=True)):
            picture.image = np.asarray(
                drawing.draw_camera(events[index], camera.size, pose, index, _PICTURE_HEIGHT)
            )

    def _set_stage(self, up: np.ndarray) -> None:
        server, stage = self._server, drawing.Stage(self._cameras, up)
        self._up, self._rotation = up, stage.rotation
        place = stage.middle + 1.7 * (stage.onlooker - stage.middle)
        server.initial_camera.position, server.initial_camera.look_at = place, stage.middle
        for client in server.get_clients().values():
            client.camera.position, client.camera.look_at = place, stage.middle
        server.scene.add_line_segments("/floor", stage.floor, drawing.FAINT)
        server.scene.add_line_segments("/cameras", stage.frustums, drawing.TEXT)

    def _show_person(self, person: Pose, named: bool) -> None:
        assert person.xyz is not None
        xyz, scene = (person.xyz @ self._rotation.T).astype(np.float32), self._server.scene
        if person.id not in self._people:
            self._people[person.id] = (
                scene.add_line_segments(
                    f"/person {person.id}", xyz[BONES], _COLOURS, thickness=0.04
                ),
                scene.add_label(f"/name {person.id}", str(person.id)),
            )
        skeleton, name = self._people[person.id]
        skeleton.points, name.position, name.visible = xyz[BONES], xyz[0] + _ABOVE_HEAD, named
