"""A bundle (`.evpose`): a zip file of ONNX graphs, with a manifest that says how to use them."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from evpose._util.files import ARCHIVE_ERRORS, PathLike, replacing
from evpose.errors import ModelError
from evpose.model.migrations import FORMAT_VERSION, migrate
from evpose.model.spec import InputSpec, LifterSpec, spec_from_dict, spec_to_dict
from evpose.skeleton import JOINTS

DEFAULT_MODEL = Path(__file__).parents[1] / "assets" / "default.evpose"

Stage = Literal["detector", "lifter"]
Target = Literal["cpu", "gpu"]

_MANIFEST = "manifest.json"
_LARGEST_MEMBER = 2**31


@dataclass(frozen=True)
class Graph:
    stage: Stage
    target: Target
    #: The most ROIs or views that it takes at once.
    views: int
    precision: str
    #: Whether it is in pieces, for `evpose.model.engines.split`.
    split: bool = False

    @property
    def name(self) -> str:
        form = "zip" if self.split else "onnx"
        return f"{self.stage}.{self.target}.{self.views}view.{self.precision}.{form}"


@dataclass(frozen=True)
class Bundle:
    path: Path
    #: The names of the skeleton's joints, in the order that both stages have them.
    joints: tuple[str, ...]
    detector: InputSpec
    lifter: LifterSpec
    graphs: tuple[Graph, ...]

    @classmethod
    def load(cls, path: PathLike) -> "Bundle":
        with _opened(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["evpose_bundle"] > FORMAT_VERSION:
                raise ModelError(f"{path} was written by a newer evpose. Upgrade evpose to run it.")
            migrate(manifest)
            if (joints := tuple(manifest["joints"])) != JOINTS:
                raise ModelError(
                    f"{path} is for a skeleton that this evpose does not know: "
                    f"{', '.join(joints)}. Upgrade evpose, or use a model of these joints: "
                    f"{', '.join(JOINTS)}."
                )
            detector, lifter = (spec_from_dict(manifest[stage]) for stage in ("detector", "lifter"))
            graphs = tuple(Graph(**graph) for graph in manifest["graphs"])
            if isinstance(detector, LifterSpec) or not isinstance(lifter, LifterSpec):
                raise ValueError("its stages are mixed up")
            return cls(Path(path), joints, detector, lifter, graphs)

    def graph_for(self, stage: Stage, target: Target, views: int) -> Graph:
        """The smallest graph that takes so many views at once."""
        fits = [
            g for g in self.graphs if (g.stage, g.target) == (stage, target) and g.views >= views
        ]
        if not fits:
            raise ModelError(f"{self.path} has no {stage} for the {target}. Export it again.")
        return min(fits, key=lambda graph: graph.views)

    def read(self, graph: Graph) -> bytes:
        with _opened(self.path) as archive:
            return archive.read(graph.name)


def write_bundle(
    path: PathLike, detector: InputSpec, lifter: LifterSpec, graphs: dict[Graph, bytes]
) -> None:
    manifest = {
        "evpose_bundle": FORMAT_VERSION,
        "joints": JOINTS,
        "detector": spec_to_dict(detector),
        "lifter": spec_to_dict(lifter),
        "graphs": [asdict(graph) for graph in graphs],
    }
    members = {graph.name: content for graph, content in graphs.items()}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {
            _MANIFEST: json.dumps(manifest, indent=1).encode(),
            **members,
        }.items():
            archive.writestr(zipfile.ZipInfo(name), content)


@contextmanager
def _opened(path: PathLike) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.file_size > _LARGEST_MEMBER for member in archive.infolist()):
                raise ValueError("it claims to hold a graph of over 2 GB")
            yield archive
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    except (*ARCHIVE_ERRORS, KeyError, TypeError) as error:
        raise ModelError(
            f"{path} is not an evpose bundle, or is damaged ({error}). "
            "Make one from a checkpoint with evpose-export."
        ) from error
