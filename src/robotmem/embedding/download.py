"""Getting a model: loaded on first use, and downloaded into the hub's cache if it is not there.

The hub's library gives its address, the token, the settings and the cache's place. The requests
are made here, because it reports progress 10 MB at a time, retries a stalled transfer for a minute
or more, and can be told otherwise only for the whole process.
"""

import hashlib
import math
import os
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from itertools import chain, repeat
from pathlib import Path
from threading import RLock, Thread
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, NamedTuple, TypeVar
from urllib.parse import quote

from robotmem.core.errors import EmbeddingError
from robotmem.core.progress import shown, silent
from robotmem.files import replacing, sync, try_lock, when_free
from robotmem.process import no_fork

if TYPE_CHECKING:
    import httpx

Model = TypeVar("Model")

SILENCE_SECONDS = 8.0
# Until the next attempt in the background: after the first, the second, and so on.
RETRY_SECONDS = (5.0, 15.0, 30.0, 60.0)
# A refusal or a dropped connection this soon after the last new byte is tried again at once.
_RECONNECT_SECONDS = 1.0
_POLL_SECONDS = 0.1
# The statuses that answer a request for a range of bytes.
_THE_REST, _NOTHING_LEFT = 206, 416
_READ_AND_WRITE = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0)


class DownloadError(EmbeddingError):
    """The model is not in the cache, and may yet arrive."""


class WrongFiles(DownloadError):
    """The hub answered, but not with the model."""


class HubFile(NamedTuple):
    name: str
    commit: str
    sha256: str | None
    size: int

    def is_at(self, path: Path) -> bool:
        return path.is_file() and (self.sha256 is None or sha256(path) == self.sha256)

    def mismatch(self, repository: str, found: str, where: str) -> str:
        return (
            f"Expected {self.name} of {repository} to have the SHA-256 {self.sha256!s:.12}…, "
            f"found {found:.12}… {where}."
        )


def _hub() -> Any:
    """The hub's settings. Its library reads them on import, so that waits until they are needed."""
    return import_module("huggingface_hub.constants")


def cache_folder(repository: str, cache: str | None = None) -> Path:
    return Path(cache or _hub().HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"


def sha256(file: Path) -> str:
    status = file.stat()
    return _remembered_sha256(file, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=16)
def _remembered_sha256(file: Path, *version: int) -> str:
    """Each call looks at the cache again while the model is away."""
    with file.open("rb") as stream:
        return _sha256_of(stream)


def _sha256_of(stream: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := stream.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()


class LazyModel(Generic[Model]):
    """What `load` makes of local files. If it fails and there is a `download`, that is tried."""

    def __init__(self, load: Callable[[], Model], download: "Download | None" = None) -> None:
        self._load, self._download = load, download
        # By process, because a forked child has neither the threads nor the pools of its parent.
        self._models: dict[int, Model] = {}
        self._lock = RLock()

    def get(self, *, insist: bool = False) -> Model:
        """Only the first download is waited for, unless the caller insists."""
        if (model := self._models.get(os.getpid())) is not None:
            return model
        download, cause = self._download, ""
        # A download that is under way may have left only some of the files.
        if not (download and download.is_running()):
            try:
                return self._loaded()
            except EmbeddingError as error:
                if download is None:
                    raise
                cause = f"{error} "
        if problem := download.outcome(insist):
            raise type(problem)(f"{cause}{problem}")
        return self._loaded()

    def _loaded(self) -> Model:
        # A child that was forked in the middle of an import could never finish it.
        with no_fork, self._lock:
            if os.getpid() not in self._models:
                self._models[os.getpid()] = self._load()
            return self._models[os.getpid()]


class Download:
    """Fetches a repository's `files`, in a thread, since a connection can hang unseen.

    They are either pinned, or a function that chooses among those of the main branch.
    """

    def __init__(
        self,
        repository: str,
        files: list[HubFile] | Callable[[list[HubFile]], list[HubFile]],
        cache: str | None = None,
    ) -> None:
        self._repository, self._files, self._cache = repository, files, cache
        self._thread: Thread | None = None
        self._starting = RLock()
        self._pauses = chain(RETRY_SECONDS, repeat(RETRY_SECONDS[-1]))
        self._was_awaited = False
        self._restarted: set[HubFile] = set()
        self._problem: DownloadError | None = None
        self._retry_at = self._grew_at = 0.0
        # When the request that has no answer yet was sent, or else infinity.
        self._asked_at = math.inf
        # Of the file that is arriving: its bytes so far, and its size.
        self._progress = 0, 0

    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def outcome(self, insist: bool) -> DownloadError | None:
        """What keeps the files away, if anything. It starts an attempt if one is due."""
        if _hub().HF_HUB_OFFLINE:
            return self._failure("HF_HUB_OFFLINE is set")
        waits = insist or not self._was_awaited
        with no_fork, self._starting:
            if not self.is_running() and (waits or time.monotonic() >= self._retry_at):
                self._asked_at = math.inf
                self._thread = Thread(target=self._run, name="robotmem-download", daemon=True)
                try:
                    self._thread.start()
                except RuntimeError as error:  # No thread can start while Python exits.
                    self._problem = self._failure(str(error))
        if waits:
            self._wait()
            self._was_awaited = True
        return self._problem

    def _wait(self) -> None:
        instead = silent if _hub().HF_HUB_DISABLE_PROGRESS_BARS else None
        with shown(f"Fetching {self._repository}", instead) as report:
            while self.is_running():
                # A second later than the thread gives up, unless it is stuck looking for the host.
                if time.monotonic() - self._asked_at > SILENCE_SECONDS + 1:
                    self._problem = self._silence()
                    return
                report(*self._progress)
                # Not `join`: one that Ctrl-C interrupts can mark the thread as ended.
                time.sleep(_POLL_SECONDS)

    def _run(self) -> None:
        pause = next(self._pauses)
        try:
            with no_fork:  # Making a client imports more.
                client = self._client()
            with client:
                self._fetch_all(client)
            self._problem = None
        except WrongFiles as error:  # Asking again would bring the same ones.
            self._problem, pause = error, math.inf
        except Exception as error:  # noqa: BLE001 The network, the disk, or an answer of any shape.
            kind, line = type(error).__name__, str(error).strip().partition("\n")[0]
            failure = self._failure(f"{kind}: {line.partition('?')[0].rstrip('.')}")
            self._problem = self._silence() if kind.endswith("Timeout") else failure
        self._retry_at = time.monotonic() + pause

    def _client(self) -> "httpx.Client":
        import httpx
        from huggingface_hub import get_token

        headers = {"Accept-Encoding": "identity"}
        if not _hub().HF_HUB_DISABLE_IMPLICIT_TOKEN and (token := get_token()):
            headers["Authorization"] = f"Bearer {token}"  # It follows no redirect away.
        hooks = {
            "request": [lambda _: setattr(self, "_asked_at", time.monotonic())],
            "response": [lambda _: setattr(self, "_asked_at", math.inf)],
        }
        return httpx.Client(
            headers=headers, follow_redirects=True, timeout=SILENCE_SECONDS, event_hooks=hooks
        )

    def _fetch_all(self, client: "httpx.Client") -> None:
        folder = cache_folder(self._repository, self._cache)
        self._grew_at = time.monotonic()
        while True:
            try:
                for file in (files := self._listed(client)):
                    self._fetch(client, file, folder)
                break
            except Exception as error:
                is_recent = time.monotonic() - self._grew_at < _RECONNECT_SECONDS
                if isinstance(error, WrongFiles) or not is_recent:
                    raise
                time.sleep(_RECONNECT_SECONDS / 3)
        if callable(self._files) and files:
            with replacing(folder / "refs" / "main", mode=0o666) as draft:
                draft.write_text(files[0].commit)

    def _listed(self, client: "httpx.Client") -> list[HubFile]:
        if not callable(self._files):
            return self._files
        url = f"{_hub().ENDPOINT}/api/models/{self._repository}/revision/main"
        response = client.get(url, params={"blobs": True})
        if response.status_code in (401, 403, 404):
            raise PermissionError("the hub has no such model, or wants a login for it")
        model = response.raise_for_status().json()
        files = []
        for each in model["siblings"]:
            digest = (each.get("lfs") or {}).get("sha256")
            files.append(HubFile(each["rfilename"], model["sha"], digest, each.get("size") or 0))
        return self._files(files)

    def _fetch(self, client: "httpx.Client", file: HubFile, folder: Path) -> None:
        """Through a partial file, which a later attempt goes on with.

        Processes take turns at it, to share the link. Where they cannot, each writes the same
        bytes to the same places.
        """
        target = folder / "snapshots" / file.commit / file.name
        if not target.parent.resolve().is_relative_to((folder / "snapshots").resolve()):
            raise WrongFiles(f"The hub lists {file.name!r}, which is outside {self._repository}.")
        key = hashlib.sha256(f"{file.commit}/{file.name}".encode()).hexdigest()
        partial = folder / "blobs" / f"{key}.incomplete"
        if file.is_at(target):
            return
        for made in (partial.parent, target.parent):
            made.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(partial, _READ_AND_WRITE, 0o666), "r+b") as stream:
            self._wait_for_turn(file, stream)
            if file.is_at(target):
                stream.close()
                partial.unlink(missing_ok=True)
                return
            problem = self._fill(client, file, stream)
            if not os.path.samestat(os.fstat(stream.fileno()), partial.stat()):
                raise FileNotFoundError(f"Another process has removed {partial}.")
            if sys.platform == "win32":  # It moves no open file.
                stream.close()
            if problem:
                partial.unlink()
                raise problem
            when_free(lambda: partial.replace(target))

    def _wait_for_turn(self, file: HubFile, stream: BinaryIO) -> None:
        """For as long as the process that has the turn makes the file grow."""
        grew_at = time.monotonic()
        while not try_lock(stream) and time.monotonic() - grew_at < SILENCE_SECONDS / 2:
            time.sleep(_POLL_SECONDS)
            if (size := os.fstat(stream.fileno()).st_size) != self._progress[0]:
                self._progress, grew_at = (size, file.size), time.monotonic()

    def _fill(self, client: "httpx.Client", file: HubFile, stream: BinaryIO) -> Exception | None:
        """Streams the rest of the file. It returns what is wrong with the bytes, if anything."""
        url = f"{_hub().ENDPOINT}/{self._repository}/resolve/{file.commit}/{quote(file.name)}"
        # Only a checksum can vouch for what an earlier attempt left.
        had = stream.seek(0, os.SEEK_END) if file.sha256 else 0
        headers = {"Range": f"bytes={had}-"} if had else {}
        with client.stream("GET", url, headers=headers) as response:
            if response.status_code != _NOTHING_LEFT or not had:
                response.raise_for_status()
                stream.seek(had if response.status_code == _THE_REST else 0)
                for block in response.iter_bytes():
                    stream.write(block)
                    stream.flush()
                    self._progress = stream.tell(), file.size
                    if file.sha256 and stream.tell() > had:
                        self._grew_at = time.monotonic()
                stream.truncate()
        sync(stream.fileno())
        stream.seek(0)
        found = _sha256_of(stream)
        if file.sha256 in (None, found):
            self._grew_at = time.monotonic()
            return None
        # The fault may lie in the earlier part, so the whole is fetched once more.
        if had and file not in self._restarted:
            self._restarted.add(file)
            self._grew_at = time.monotonic()
            return OSError(f"{file.name} was damaged.")
        expected = file.mismatch(self._repository, found, f"from {_hub().ENDPOINT}")
        return WrongFiles(f"{expected} It was not kept. Set HF_ENDPOINT to another hub.")

    def _silence(self) -> DownloadError:
        return self._failure(f"nothing arrived for {SILENCE_SECONDS:g} s")

    def _failure(self, reason: str) -> DownloadError:
        return DownloadError(
            f"Fetching {self._repository} failed ({reason}). Connect once, or set ROBOTMEM_MODEL "
            "to a folder that holds the model."
        )
