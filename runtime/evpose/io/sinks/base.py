"""What every output provides."""

from typing import Self

import numpy as np

from evpose._util.files import PathLike
from evpose._util.outputs import GrowingFile, open_inputs
from evpose.pose import Pose
from evpose.tracker import Tracker


def headline(pose: Pose) -> str:
    return f"{len(pose.people)} people" if pose.others else pose.state


class Sink:
    #: For pictures to show in a corner.
    caption = ""

    def see(self, camera: int, events: np.ndarray) -> None:
        """Take events, which only pictures have a use for."""

    def write(self, pose: Pose) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class FileSink(Sink):
    """It may be opened before the Tracker has met its sources, or has found which way is up.

    So it reads `tracker.cameras` at the first events or pose, and `tracker.up` at the first person.
    """

    def __init__(self, path: PathLike, tracker: Tracker, overwrite: bool) -> None:
        self._tracker, self._file = tracker, GrowingFile(path, overwrite, inputs=open_inputs)

    def close(self) -> None:
        self._file.close()


class Stream:
    """What a library writes to in place of the file, which then grows only at each `commit`."""

    def __init__(self, file: GrowingFile) -> None:
        self._file, self._pending, self._position = file, bytearray(), 0

    def write(self, content: bytes) -> int:
        self._pending += content
        self._position += len(content)
        return len(content)

    def tell(self) -> int:
        return self._position

    def commit(self) -> None:
        if self._pending:
            self._file.append(self._take())

    def close(self) -> None:
        self._file.close(self._take())

    def _take(self) -> bytes:
        content, self._pending = bytes(self._pending), bytearray()
        return content
