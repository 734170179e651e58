"""Points far from the origin: UTM coordinates, a column with the epoch, times in nanoseconds."""

import numpy as np
import pytest

from robotmem.search import motion, steps

pytestmark = pytest.mark.filterwarnings("error")
EPOCH = 1_767_225_600_123_456_789
YEAR = 365 * 86_400 * 10**9
# By episode.
ORIGINS = {
    "UTM": lambda episode: [5e5, 5.4e6, 0],
    "an epoch": lambda episode: [0, 0, 1.7e9],
    "two sites": lambda episode: [5e5 * (episode % 2), 5.4e6 * (episode % 2), 0],
}


@pytest.mark.any_store
@pytest.mark.parametrize("origin", ORIGINS)
def test_a_far_origin_changes_neither_the_answer_nor_the_work(open_memory, monkeypatch, origin):
    random, memory, measured = np.random.default_rng(0), open_memory(embedder=None), []
    walks = random.uniform(0, 50, (40, 1, 3)) + random.normal(0, 0.05, (40, 320, 3)).cumsum(1)
    walks[..., 2] = 0
    for episode, walk in enumerate(walks):
        memory.save_perception(
            "a drive", data={"near": walk, "far": walk + ORIGINS[origin](episode)}
        )
    for module, name in ((steps, "squared_distances"), (motion, "best_in")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda p, *a, f=real: measured.append(p.size) or f(p, *a))

    def search(path, moved):
        measured.clear()
        step, stretch = memory.nearest(path, moved[0], 3), memory.match(path, moved, 1)
        return [step["ids"].tolist(), step["steps"].tolist(), stretch["starts"][0]], sum(measured)

    moved = walks[7, 100:160] + [0.01, 0.01, 0]
    expected, least = search("$data.near", moved)
    found, work = search("$data.far", moved + ORIGINS[origin](7))
    assert found == expected
    assert work <= 1.5 * least < walks.size / 4


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, list])
def test_nanoseconds_in_a_series_keep_their_last_digits(store, dtype):
    for start in (EPOCH - 3 * YEAR, EPOCH):
        stamps = start + 30 * np.arange(100)
        saved = stamps.tolist() if dtype is list else stamps.astype(dtype)
        store.save_perception("ticks", data={"t": saved, "count": np.arange(100.0)})
    for memory_id, start in ((2, EPOCH), (1, EPOCH - 3 * YEAR)):
        for step in range(40, 45):  # Often enough for a shortcut.
            found = store.nearest("$data.t", [start + 30 * step + 4], 2)
            assert found["ids"].tolist() == [[memory_id] * 2]
            assert found["steps"].tolist() == [[step, step + 1]]
            assert found["distances"].tolist() == [[4, 26]]
    guess = store.estimate("$data.t", [EPOCH + 315], "$data.count")["values"]["$data.count"]
    assert guess == pytest.approx([10.5], abs=0.01)
    stretch = store.match("$data.t", EPOCH + 30 * np.arange(17, 30), 1)
    assert (stretch["starts"][0], stretch["stops"][0], stretch["distances"][0]) == (17, 30, 0)


def test_nanoseconds_in_a_context_keep_their_last_digits(store):
    store.learn_many(
        {"insight": "tick", "context": {"t": EPOCH + 30 * i, "count": i}} for i in range(20)
    )
    for count in range(5, 10):
        found = store.nearest("t", EPOCH + 30 * count - 4, values="count")
        assert (found["values"]["count"].item(), found["distances"].item()) == (count, 4)
    assert store.estimate("t", EPOCH + 315, "count")["values"]["count"] == pytest.approx(10.5, 0.01)
