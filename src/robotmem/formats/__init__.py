"""Other people's formats: LeRobot, ROS bags, Minari and robomimic.

Each is a package with `reading`, and perhaps `writing`. Only those need the [formats] extra.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from robotmem.core.errors import MissingExtraError, ValidationError
from robotmem.replication.paths import beginning, file_errors, is_idle_file

NAMES = {
    "lerobot": "A LeRobot data set",
    "rosbag": "A ROS bag",
    "minari": "A Minari data set",
    "robomimic": "A robomimic file",
}
_SUFFIXES = {
    ".bag": "rosbag",
    ".mcap": "rosbag",
    ".db3": "rosbag",
    ".hdf5": "robomimic",
    ".h5": "robomimic",
}


def format_of(path: Path) -> str | None:
    """None for a file that can only be an export of our own."""
    with file_errors(path):
        if path.is_dir():
            return _format_of_folder(path)
        if not is_idle_file(path) or b'"robotmem-export"' in (start := beginning(path)):
            return None
    return "robomimic" if start.startswith(b"\x89HDF") else _SUFFIXES.get(path.suffix)


def library(name: str, side: str) -> ModuleType:
    """`side` is "reading" or "writing"."""
    try:
        return import_module(f"{__name__}.{name}.{side}")
    except ModuleNotFoundError as error:
        raise MissingExtraError.of(NAMES[name], "formats") from error


def _format_of_folder(folder: Path) -> str:
    def has(*patterns: str) -> bool:
        return any(any(folder.glob(pattern)) for pattern in patterns)

    if has("meta/info.json"):
        return "lerobot"
    if has("data/metadata.json", "data/main_data.hdf5", "main_data.hdf5", "metadata.json"):
        return "minari"
    if has("metadata.yaml", "*.bag"):
        return "rosbag"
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
