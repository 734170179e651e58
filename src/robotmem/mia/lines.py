"""JSON Lines files that processes share and people edit, and checks of what goes into them."""

import json
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

from robotmem.core.documents import refusal
from robotmem.core.errors import StorageError, ValidationError, too_many, warn
from robotmem.files import make_folder, replacing, sync, sync_folder, when_free

Record = dict[str, Any]
Parsed = TypeVar("Parsed")
Stamp = tuple[int, ...]
PathArgument = str | os.PathLike[str] | None

MAX_QUESTION = 10_000
MAX_TEXT = 1_000_000
MAX_LINE = 16_000_000
MAX_DEPTH = 100
LOCK_SECONDS = 60.0
# The coarsest clock of a common file system. Within it, two writes can get one time.
_CLOCK_NS = 2_000_000_000
_REPORTED_LINES = 10


def text(name: str, value: object, limit: int = MAX_TEXT) -> str:
    """`value`, if it is text that says something and that UTF-8 can hold."""
    if not isinstance(value, str) or not value.strip():
        raise refusal((name,), "text that is not blank", value)
    if len(value) > limit:
        raise too_many(name, limit, "characters", len(value), "Shorten it.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise refusal((name,), "valid Unicode (is the text in UTF-8?)", value) from None
    return value


def question(value: object) -> str:
    return text("question", value, MAX_QUESTION)


def count(name: str, value: object, least: int = 0) -> int:
    """A whole number from `least` up. JSON does not tell 3 from 3.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise refusal((name,), f"a whole number, {least} or more", value)
    return value


def variable(name: str) -> str | None:
    """A blank variable is an unset one, as `export NAME=` means it to be."""
    return os.environ.get(name, "").strip() or None


def file_path(argument: PathArgument, name: str, default: str) -> Path:
    """The real path, so that a later `chdir` or a symbolic link does not split the file in two."""
    chosen = (variable(name) or default) if argument is None else argument
    if not isinstance(chosen, str | os.PathLike) or not str(chosen).strip() or "\0" in str(chosen):
        raise refusal(("path",), "the path of a file", chosen)
    return Path(os.path.realpath(os.path.expanduser(chosen)))  # noqa: PTH111


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_no_constant)


def loads(line: str) -> Record:
    try:
        line.encode()
        # Files that were joined with `cat` have a byte-order mark in the middle.
        record = _DECODER.decode(line.removeprefix("\ufeff"))
    except UnicodeEncodeError:
        raise ValidationError("expected UTF-8, found another encoding. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ValidationError(f"expected a JSON object, found broken JSON ({error}).") from None
    if not isinstance(record, dict):
        raise refusal(("record",), "a JSON object", record)
    return record


def dumps(record: Mapping[str, Any]) -> str:
    try:
        line = json.dumps(_plain(record, "record", 0), ensure_ascii=False, allow_nan=False)
    except ValidationError:
        raise
    except ValueError as error:
        raise ValidationError(f"record: expected what JSON can hold. {error}.") from None
    return text("record", line, MAX_LINE)


def _plain(value: object, path: str, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise too_many("record", MAX_DEPTH, "levels")
    if hasattr(value, "tolist"):  # numpy's arrays and scalars
        value = value.tolist()
    elif hasattr(value, "model_dump"):  # the messages of OpenAI's, Anthropic's and LangChain's SDKs
        value = value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return {str(key): _plain(item, f"{path}.{key}", depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, f"{path}[{at}]", depth + 1) for at, item in enumerate(value)]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise refusal((path,), "a value that JSON can hold", value)


@dataclass(frozen=True, eq=False)
class Contents(Generic[Parsed]):
    """A file as it was read. It is never changed, so threads share it without a lock."""

    data: bytes
    lines: list[str]
    parsed: dict[int, Parsed]  # by place in `lines`


class LinesFile(Generic[Parsed]):
    """Each line is parsed once, however often the file changes.

    Reading takes no lock. `append` and `replace` are called inside `locked`.
    """

    def __init__(
        self, path: Path, parser: Callable[[str], Parsed], like: Path | None = None
    ) -> None:
        self.path, self._parser = path, parser
        # An archive is as private as the memory that it comes from.
        self._like = like or path
        self._seen: tuple[Stamp | None, Contents[Parsed]] = None, Contents(b"", [], {})

    def contents(self) -> Contents[Parsed]:
        """The same object for as long as the file is the same."""
        (seen, contents), stamp = self._seen, self._stamp()
        if stamp is None or stamp != seen:
            if (data := self._read()) != contents.data:
                known = {contents.lines[place]: old for place, old in contents.parsed.items()}
                lines = self._split(data)
                contents = Contents(data, lines, self._parse(lines, known))
            self._seen = stamp, contents
        return contents

    def without(self, unwanted: Callable[[Parsed], bool]) -> list[str]:
        """The lines but for those. Lines that cannot be parsed stay."""
        contents = self.contents()
        gone = {place for place, parsed in contents.parsed.items() if unwanted(parsed)}
        return [line for place, line in enumerate(contents.lines) if place not in gone]

    def _stamp(self) -> Stamp | None:
        """Differs after every change. `None` while the last one is too recent to promise that."""
        with self._reporting("read"), suppress(FileNotFoundError):
            stat = when_free(self.path.stat)
            times = stat.st_mtime_ns, stat.st_ctime_ns  # On Windows, the second is of its making.
            if all(abs(time.time_ns() - moment) >= _CLOCK_NS for moment in times):
                return stat.st_ino, stat.st_size, *times
        return None

    def _read(self) -> bytes:
        with self._reporting("read"), suppress(FileNotFoundError):
            return when_free(self.path.read_bytes)
        return b""

    def _split(self, data: bytes) -> list[str]:
        """The lines of `data`. Bytes that are not text survive, to be written back as they were."""
        try:
            text = data.decode(_encoding_of(data), "surrogateescape")
        except UnicodeDecodeError as error:
            raise StorageError(
                f"Expected text in {self.path}, found {error}. Save it as UTF-8."
            ) from None
        # Not `splitlines`, which also splits at characters that JSON allows inside a string.
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        return lines if lines[-1] else lines[:-1]

    def _parse(self, lines: list[str], known: dict[str, Parsed]) -> dict[int, Parsed]:
        """Each line, by its place. A warning names the lines that the parser refuses."""
        parsed, faults = {}, []
        for place, line in enumerate(lines):
            try:
                if line.strip():
                    parsed[place] = known.get(line) or self._parser(line)
            except ValidationError as error:
                faults.append(f"line {place + 1}: {error}")
        if faults:
            more = len(faults) - _REPORTED_LINES
            listed = " ".join(faults[:_REPORTED_LINES]) + f" And {more} more." * (more > 0)
            warn(f"{self.path} has lines that are skipped, and left in the file. {listed}")
        return parsed

    def locked(self) -> AbstractContextManager[object]:
        # A tenth of a second that a search need not pay.
        from filelock import FileLock, Timeout

        lock = FileLock(f"{self.path}.lock")
        with self._reporting("lock"):
            make_folder(self.path.parent)
            try:
                return lock.acquire(timeout=LOCK_SECONDS, poll_interval=0.005)
            except Timeout:
                raise StorageError(
                    f"Another writer has held {lock.lock_file} for {LOCK_SECONDS:g} s. "
                    "Nothing was written. Try again."
                ) from None

    def replace(self, lines: list[str]) -> None:
        """Afterwards the file has all of `lines` or is as it was, whenever the power fails."""
        data = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
        with self._reporting("write"):
            self._check_writable()
            with replacing(self.path, Path(f"{self.path}.tmp"), mode_like(self._like)) as draft:
                draft.write_bytes(data)
                if self.path.exists():
                    draft.chmod(self.path.stat().st_mode)

    def append(self, line: str) -> None:
        """Add a line without rewriting the others. A torn last line stays a line of its own."""
        with self._reporting("write"):
            if not self._check_writable().startswith("utf-8"):
                self.replace([*self._split(self._read()), line])
                return
            opener = partial(os.open, mode=mode_like(self._like))
            with open(self.path, "a+b", buffering=0, opener=opener) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                data = (b"" if file.read(1) in b"\n" else b"\n") + line.encode() + b"\n"
                try:
                    while data:
                        data = data[file.write(data) :]
                    sync(file.fileno())
                except OSError:
                    file.truncate(size)
                    raise
            if not size:
                sync_folder(self.path.parent)

    def _check_writable(self) -> str:
        """The file's encoding, if it may be written and is not some other program's."""
        try:
            # Opened for writing, since a rename would replace even a read-only file.
            with self.path.open("r+b") as file:
                head = file.read(256)
        except FileNotFoundError:
            head = b""
        encoding = _encoding_of(head)
        text = head.decode(encoding, "replace").lstrip("\0")
        if re.search("[\0-\b]", text) and not re.search(r'^\{"', text, re.MULTILINE):
            raise StorageError(
                f"Expected JSON Lines in {self.path}, found binary data. Choose another path."
            )
        return encoding

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Cannot {action} {self.path}: {error.strerror or error}. "
                "Check the path, its permissions and the free space."
            ) from error


def _encoding_of(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    # Zeros at the start are a damaged line and not UTF-16, if a record in UTF-8 follows.
    return "utf-8" if encoding.endswith(("-le", "-be")) and b'\n{"' in data else encoding


def mode_like(path: Path) -> int:
    """Permissions for a new file that shows no more than `path` does."""
    return path.stat().st_mode & 0o666 | 0o600 if path.exists() else 0o666
