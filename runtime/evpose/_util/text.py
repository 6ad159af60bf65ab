"""Reading the small structured files that people write and other tools save."""

import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from evpose._util.files import PathLike
from evpose.errors import EvposeError

#: What a spreadsheet shows in place of a value, in any language: #DIV/0!, #WERT!, #NAME?, #N/A.
SPREADSHEET_ERROR = r"#(?-i:[¡¿]?[A-ZÀ-ÞА-Я][A-ZÀ-ÞА-Я/0]*[!?]|N/?[ABDV]\b)"

_LARGEST_FILE = 1 << 20
# A column that is too narrow shows as a row of #, with the other cells after it.
_FAILED_CELL = re.compile(rf'{SPREADSHEET_ERROR}|#{{3,}}"?[,;\t]"?-?\d')


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML would keep the last of two equal keys, and say nothing.
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1 and key != "<<":
                raise yaml.MarkedYAMLError(None, None, f"'{key}' is given twice", node.start_mark)
        return super().construct_mapping(node, deep)


for _tag in ("opencv-matrix", "opencv-nd-matrix"):
    yaml.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_map, _Loader)


def read_text(path: PathLike, error_type: type[EvposeError]) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise error_type(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise error_type(
            f"{path} is not text in UTF-8. Check the file, or save it as UTF-8."
        ) from error
    if len(text) > _LARGEST_FILE:
        raise error_type(f"{path} is over 1 MB, which is too large to be the right file.")
    return text


def is_comment(line: str) -> bool:
    """Whether a table's line is one, and not a row whose first cell has failed."""
    start = line.lstrip(' "')
    return start.startswith(("#", "%")) and not _FAILED_CELL.match(start)


def read_document(path: PathLike, error_type: type[EvposeError]) -> Any:
    """TOML, JSON or XML by the file's suffix, and otherwise YAML."""
    text, suffix = read_text(path, error_type), Path(path).suffix.lower()
    try:
        if suffix == ".toml":
            return tomllib.loads(text)
        if suffix == ".json":
            return json.loads(text)
        if suffix == ".xml":
            return _from_xml(ElementTree.fromstring(text))
        return yaml.load(re.sub(r"^%YAML:.*", "", text), _Loader)  # OpenCV's heading is not YAML
    except (yaml.YAMLError, ElementTree.ParseError, ValueError, RecursionError) as error:
        raise error_type(f"{path} cannot be parsed: {error}") from error


def _from_xml(element: ElementTree.Element) -> Any:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    words = (element.text or "").split()
    return words[0] if len(words) == 1 else words
