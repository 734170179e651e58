import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from robotmem import EmbeddingError
from robotmem.embedding import lazy


def test_threads_share_one_load():
    model = lazy.LazyModel(lambda may_download: object())
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: model.get(), range(32)))) == 1


def test_after_a_failure_no_call_waits_for_the_network():
    attempts = []

    def load(may_download):
        attempts.append(may_download)
        raise EmbeddingError("away")

    model = lazy.LazyModel(load)
    for _ in range(3):
        with pytest.raises(EmbeddingError):
            model.get()
    assert attempts == [True, False, False]


def test_a_thread_fetches_the_model_once_the_network_is_back(monkeypatch):
    monkeypatch.setattr(lazy, "DOWNLOAD_RETRY_SECONDS", 0)
    cached = threading.Event()

    def load(may_download):
        if may_download and threading.current_thread().daemon:
            cached.set()
        if not cached.is_set():
            raise EmbeddingError("away")
        return "model"

    model = lazy.LazyModel(load)
    with ThreadPoolExecutor(1) as caller:
        for _ in range(2):
            assert isinstance(caller.submit(model.get).exception(), EmbeddingError)
    assert cached.wait(30)
    assert model.get() == "model"
