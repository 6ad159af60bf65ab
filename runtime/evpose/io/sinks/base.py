"""What every output provides."""

import numpy as np

from evpose.pose import Pose


class Sink:
    #: For pictures to show in a corner.
    caption = ""

    def see(self, camera: int, events: np.ndarray) -> None:
        """Take events, which only pictures have a use for."""

    def write(self, pose: Pose) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> "Sink":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
