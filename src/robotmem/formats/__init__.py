"""Other people's formats: LeRobot, ROS bags, Minari and robomimic.

To add one, write a module with `read(job)`, which yields the `Episode`s of `episodes.py`, and list
it in `_FORMATS`. To export it too, write `write(choice, folder)` with the help of `exporting.py`,
and add its name to `ExportFormat` in `core/inputs.py`. Only such modules need [formats].

Private: import `as_video` and `read_video` from `robotmem` itself.
"""

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from robotmem.core.errors import MissingExtraError, ValidationError


class _Format(NamedTuple):
    title: str
    # A folder is of this format if it has a file that fits one of these patterns.
    files: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    first_bytes: tuple[bytes, ...] = ()
    # The module with `write`, if that is not the one with `read`.
    writer: str | None = None


_FORMATS = {
    "lerobot": _Format("A LeRobot data set", ("meta/info.json",), writer="lerobot_export"),
    "minari": _Format(
        "A Minari data set",
        ("data/metadata.json", "data/main_data.hdf5", "main_data.hdf5", "metadata.json"),
    ),
    "robomimic": _Format("A robomimic file", (), (".hdf5", ".h5"), (b"\x89HDF",)),
    "rosbag": _Format("A ROS bag", ("metadata.yaml", "*.bag"), (".bag", ".mcap", ".db3")),
}


def reader(name: str) -> Any:
    return _module(name, name).read


def writer(name: str) -> Any:
    return _module(name, _FORMATS[name].writer or name).write


def format_of_file(path: Path, start: bytes) -> str | None:
    for name, each in _FORMATS.items():
        if start.startswith(each.first_bytes) or path.suffix in each.suffixes:
            return name
    return None


def format_of_folder(folder: Path) -> str:
    def has(*patterns: str) -> bool:
        return any(any(folder.glob(pattern)) for pattern in patterns)

    for name, each in _FORMATS.items():
        if has(*each.files):
            return name
    found = "a folder that is none of these"
    if has("meta", "data/chunk-*"):
        found = "a LeRobot data set without its meta/info.json"
    elif has("*.mcap", "*.db3"):
        found = "a ROS 2 bag without its metadata.yaml. Run `ros2 bag reindex`, or name one file"
    elif has("*.hdf5", "*.h5"):
        found = "a folder of HDF5 files. Name one of them"
    raise ValidationError(
        f"Expected at {folder} an export file, a LeRobot data set (with meta/info.json), "
        f"a ROS bag, a Minari data set or a robomimic file, found {found}."
    )


def _module(name: str, module: str) -> Any:
    try:
        return import_module(f"{__name__}.{module}")
    except ModuleNotFoundError as error:
        raise MissingExtraError.of(_FORMATS[name].title, "formats") from error
