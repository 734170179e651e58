"""Fetching a model into the hub's cache, from a process of its own.

In a thread, the hub's client could not be stopped when it stalls, and a fork would inherit its
locks. A process also outlives a short program, which on a slow link would never get its model.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from robotmem.core.errors import EmbeddingError
from robotmem.process import no_fork

STALL_SECONDS = 20.0
_LOOK_SECONDS = 0.1
_KNOCKS = 3
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class WrongFiles(EmbeddingError):
    """The hub answered, but not with the model."""


def cache_folder(repository: str, cache: str | None = None) -> Path:
    from huggingface_hub import constants

    return Path(cache or constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"


@dataclass(frozen=True)
class Download:
    """`fetch` can be pickled, and puts the files of `repository` into the cache."""

    repository: str
    fetch: Callable[[], object]
    revision: str | None = None
    cache: str | None = None

    def __call__(self) -> None:
        from huggingface_hub import constants

        if constants.HF_HUB_OFFLINE:
            raise self._failure("HF_HUB_OFFLINE is set")
        if getattr(sys, "frozen", False) or not sys.executable:  # There is no Python to start.
            return self.watch(STALL_SECONDS)
        variables = {
            "HF_ENDPOINT": constants.ENDPOINT,
            "HF_HUB_CACHE": str(cache_folder(self.repository, self.cache).parent),
            "HF_HUB_DISABLE_XET": "1",  # It writes in blocks too large to show progress.
        }
        try:
            with no_fork:  # A child that held the pipes open would keep us waiting.
                process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
                    env=os.environ | variables,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            answer, _ = process.communicate(pickle.dumps((self, STALL_SECONDS)))
        except OSError as error:
            raise self._failure(str(error)) from error
        if not answer:
            raise self._failure(f"its process ended with status {process.returncode}")
        if problem := pickle.loads(answer):
            raise problem
        return None

    def watch(self, stall_seconds: float) -> None:
        """Fetches, and gives up when nothing grows. Another process's download counts too."""
        folder = cache_folder(self.repository, self.cache) / "blobs"
        earlier = _sizes(folder)
        outcome: Future[None] = Future()
        thread = threading.Thread(target=self._fetch_into, args=(outcome,), daemon=True)
        thread.start()
        most, modules, idle = dict(earlier), 0, 0.0
        while thread.is_alive() and idle < stall_seconds:
            thread.join(_LOOK_SECONDS)
            grown = {
                file: size for file, size in _sizes(folder).items() if size > most.get(file, 0)
            }
            # Importing torch takes a small computer longer than a stall may.
            idle = 0.0 if grown or len(sys.modules) > modules else idle + _LOOK_SECONDS
            most, modules = most | grown, len(sys.modules)
        if outcome.done():
            return outcome.result()
        for file in _sizes(folder).keys() - earlier.keys():
            if file.suffix == ".incomplete":
                with suppress(OSError):
                    file.unlink()
        raise self._failure(f"nothing arrived for {stall_seconds:g} s")

    def _fetch_into(self, outcome: "Future[None]") -> None:
        try:
            self._knock()
            self.fetch()
        except WrongFiles as error:
            outcome.set_exception(error)
        except Exception as error:  # noqa: BLE001 What the hub raises depends on its HTTP client.
            first_line = str(error).strip().partition("\n")[0].rstrip(".")
            outcome.set_exception(self._failure(f"{type(error).__name__}: {first_line}"))
        else:
            outcome.set_result(None)

    def _knock(self) -> None:
        """Fails at once where the hub's client would go on trying for half a minute."""
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        url = hf_hub_url(self.repository, "config.json", revision=self.revision)
        for left in reversed(range(_KNOCKS)):
            try:
                get_hf_file_metadata(url)
                return
            except Exception as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                if status == 404 and not isinstance(error, errors.RepositoryNotFoundError):
                    return  # The hub is there, and a model need not have that file.
                if not left:
                    raise
            time.sleep(0.5)

    def _failure(self, reason: str) -> EmbeddingError:
        return EmbeddingError(
            f"Fetching {self.repository} failed ({reason}). Connect once, or set ROBOTMEM_MODEL "
            "to a folder that holds the model."
        )


def _sizes(folder: Path) -> dict[Path, int]:
    sizes = {}
    for file in folder.glob("*"):
        with suppress(OSError):  # It was renamed just now.
            sizes[file] = file.stat().st_size
    return sizes


def serve() -> None:
    """The process. It answers with None or an error."""
    from huggingface_hub import constants

    if sys.platform != "win32":  # A recorder blocks signals, and a download need not survive them.
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # The client writes 10 MB at a time, and a slow link would look like one that has stalled.
    constants.DOWNLOAD_CHUNK_SIZE = 1 << 14
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    download, stall_seconds = pickle.load(sys.stdin.buffer)
    problem = None
    try:
        download.watch(stall_seconds)
    except EmbeddingError as error:
        problem = error
    with suppress(OSError):  # The program has ended.
        answers.write(pickle.dumps(problem))
        answers.flush()
    os._exit(0)  # The client's own threads may never end.
