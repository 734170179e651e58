"""Other people's formats: which one a path has, its modules, and safe access to its files.

Those files are a stranger's. They may be damaged, or point anywhere.

To add one, write a module with `read(job)`, which yields the `Episode`s of `episodes.py`, and list
it in `_FOLDERS`. To export it too, write `write(choice, folder)` with the help of `exporting.py`,
and add its name to `ExportFormat` in `core/inputs.py`. Only such modules need [formats].

Private: import `as_video` and `read_video` from `robotmem` itself.
"""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robotmem.core.documents import Document, parse_json, refusal
from robotmem.core.errors import RobotMemError, ValidationError, from_extra

# An array that was never written takes no room in its file, whatever its shape.
LARGEST_READ = 8 << 30
_ZIPPED_ENDS = re.compile(r"(|.*/)meta/episode_ends/(\.zarray|zarr\.json)")
# A folder is of the first format for which it has a file that fits. HDF5 has several layouts.
_FOLDERS = {
    "lerobot": ("meta/info.json",),
    "zarr": ("meta/episode_ends",),
    "minari": ("data/metadata.json", "data/main_data.hdf5", "main_data.hdf5", "0/metadata.json"),
    "rosbag": ("metadata.yaml", "*.bag", "*.bag.active", "*.mcap", "*.db3"),
    "hdf5": ("[!.]*.hdf5", "[!.]*.h5"),
}
# What people mistake for one of those, by a file in the folder or by the file's first bytes.
_OTHER_FOLDERS = {
    "a zarr store without meta/episode_ends, so no replay buffer": (".z[ga]*", "zarr.json"),
    "a LeRobot data set without its meta/info.json": ("meta/episodes*", "data/chunk-*"),
    "an RLDS or TensorFlow data set": ("*.tfrecord*", "*/*.tfrecord*"),
    "a folder of data sets. Name one of them": ("*/meta", "*/metadata.yaml", "*/data", "*/*.h*5"),
}
_OTHER_FILES = {
    "a Parquet file. For a LeRobot or Minari data set, name its folder": rb"PAR1",
    "an Arrow file. For a Minari data set, name its folder": rb"ARROW1",
    "a NumPy array": rb"\x93NUMPY",
    "a pickle, which could run any code": rb"\x80[\x02-\x05]",
    "a compressed file or an archive. Unpack it first": rb"\x1f\x8b|BZh|\xfd7zXZ|\(\xb5/\xfd",
    "a video. See `read_video`": rb"....ftyp",
    "a pointer of Git LFS. Run `git lfs pull`": rb"version https://git-lfs",
}


def reader(name: str) -> Any:
    return _module(name if name in _FOLDERS else "hdf5").read


def writer(name: str) -> Any:
    return _module("lerobot_export" if name == "lerobot" else name).write


def format_of_file(path: Path, start: bytes) -> str | None:
    """None if it can only be an export of our own."""
    for found, pattern in _OTHER_FILES.items():
        if re.match(pattern, start, re.DOTALL):
            raise _refusal(path, found)
    if start.startswith(b"PK"):
        if len(buffers := list(zarr_buffers_in(path))) == 1:
            return "zarr"
        kind = "NumPy arrays" if path.suffix == ".npz" else f"{len(buffers)} replay buffers"
        raise _refusal(path, f"a zip file of {kind}. Unpack it, and name a data set in it")
    if start.startswith(b"\x89HDF") or path.suffix in (".hdf5", ".h5"):
        return str(_module("hdf5").layout_of(path))
    return "rosbag" if path.suffix in (".bag", ".active", ".mcap", ".db3") else None


def format_of_folder(folder: Path) -> str:
    def has(patterns: tuple[str, ...]) -> bool:
        return any(any(folder.glob(pattern)) for pattern in patterns)

    for name, patterns in _FOLDERS.items():
        if has(patterns):
            return str(_module("hdf5").layout_of(folder)) if name == "hdf5" else name
    others = (found for found, patterns in _OTHER_FOLDERS.items() if has(patterns))
    raise _refusal(folder, next(others, "a folder that is none of these"))


def zarr_buffers_in(path: Path) -> dict[str, bool]:
    """The folder of each replay buffer in a zip file, and whether it is in zarr's format 3."""
    try:
        with zipfile.ZipFile(path) as file:
            found = filter(None, map(_ZIPPED_ENDS.fullmatch, file.namelist()))
            return {each[1].rstrip("/"): each[2] == "zarr.json" for each in found}
    except zipfile.BadZipFile:
        raise _refusal(path, "a zip file that is damaged or cut short") from None


def _refusal(path: Path, found: str) -> ValidationError:
    return ValidationError(
        f"Expected at {path} an export file, a ROS bag, or a data set of LeRobot, Minari, "
        f"robomimic, ALOHA, ManiSkill or Diffusion Policy, found {found}."
    )


def _module(name: str) -> Any:
    return from_extra(f"{__name__}.{name}", "A data set or a ROS bag", "formats")


def inside(folder: Path, name: str | Path) -> Path:
    """The path of one of a resolved folder's files, which need not exist."""
    path = folder / name
    with understood(folder, "the names of files"):
        if not (target := path.resolve()).is_relative_to(folder):
            raise ValidationError(
                f"Expected a path within {folder}, found {str(name)!r}, which leads outside it. "
                "If that is a link that you trust, import a copy made with `cp -rL`."
            )
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise ValidationError(f"Expected a file at {path}, found a pipe or device.")
    return path


@contextmanager
def understood(path: Path, expected: str) -> Iterator[None]:
    """Names the file in whatever its library raises, which for damage can be anything."""
    try:
        yield
    except (RobotMemError, Warning):
        raise
    except FileNotFoundError as error:
        raise ValidationError(f"{error.filename or path} is missing.") from None
    except Exception as error:
        cause = f"no {error}" if type(error) is KeyError else str(error) or type(error).__name__
        raise ValidationError(
            f"{path}: expected {expected}, found one that is damaged, cut short or of another "
            f"kind ({' '.join(cause.split())[:300].rstrip('.')})."
        ) from error


def json_object(path: Path) -> Document:
    with understood(path, "a JSON file in UTF-8"):
        return _object(path.read_text("utf-8"), str(path))


def json_lines(path: Path) -> Iterator[Document]:
    with understood(path, "a JSON Lines file in UTF-8"), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield _object(line, f"{path}, line {number}")


def _object(text: str, name: str) -> Document:
    value: Any = parse_json(text, name)
    if not isinstance(value, dict):
        raise refusal((name,), "a JSON object", value)
    return value
