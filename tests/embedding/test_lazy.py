import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from robotmem import EmbeddingError
from robotmem.embedding import lazy
from robotmem.embedding.download import WrongFiles
from robotmem.embedding.patience import briefly, patiently
from tests.machines.processes import PATIENCE_SECONDS


class Source:
    """A model whose first downloads raise `failures`."""

    def __init__(self, *failures):
        self.failures, self.downloads, self.is_cached = list(failures), 0, False
        self.model = lazy.LazyModel(self.load, self.download)

    def load(self):
        if not self.is_cached:
            raise EmbeddingError("Not cached.")
        return "model"

    def download(self):
        self.downloads += 1
        if self.failures:
            raise self.failures.pop(0)
        self.is_cached = True


class Listener:
    def __init__(self):
        self.stopped, self.told = False, threading.Event()
        self.model_arrived = self.told.set


def test_threads_share_one_load():
    model = lazy.LazyModel(object)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: model.get(), range(32)))) == 1


def test_after_a_failure_calls_look_only_in_the_cache(monkeypatch):
    monkeypatch.setattr(lazy, "RETRY_SECONDS", (3600,))
    source = Source(EmbeddingError("No route."))
    for _ in range(3):
        with pytest.raises(EmbeddingError, match=r"Not cached\. No route\."):
            source.model.get()
    source.is_cached = True
    assert (source.model.get(), source.downloads) == ("model", 1)


def test_a_caller_who_asks_anew_gets_one_more_download(monkeypatch):
    monkeypatch.setattr(lazy, "RETRY_SECONDS", (3600,))
    source = Source(EmbeddingError("No route."), EmbeddingError("No route."))
    for downloads in (1, 2):
        with patiently(anew=True):
            for _ in range(3):
                with pytest.raises(EmbeddingError):
                    source.model.get()
        assert source.downloads == downloads
    with patiently(anew=True):
        assert source.model.get() == "model"


def test_the_download_is_tried_again_for_one_who_went_on_without_it(monkeypatch):
    monkeypatch.setattr(lazy, "RETRY_SECONDS", (0.01,))
    source, listener = Source(*[EmbeddingError("No route.")] * 20), Listener()
    with briefly(listener), pytest.raises(EmbeddingError):
        source.model.get()
    assert listener.told.wait(PATIENCE_SECONDS)
    assert source.model.get() == "model"


def test_wrong_files_are_not_fetched_again_and_again(monkeypatch):
    monkeypatch.setattr(lazy, "RETRY_SECONDS", (0,))
    source = Source(WrongFiles("Other bytes."))
    for _ in range(3):
        with pytest.raises(EmbeddingError, match="Other bytes"):
            source.model.get()
    assert source.downloads == 1
