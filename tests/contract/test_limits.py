"""Input at each limit is taken, and input past it refused with the limit in the message."""

from functools import reduce

import numpy as np
import pytest

from robotmem import ValidationError
from robotmem.core import limits


def nested(depth, wrap=lambda inner: {"a": inner}, innermost=1):
    return reduce(lambda inner, _: wrap(inner), range(depth), innermost)


def of_bytes(size):
    return {"a": "x" * (size - len('{"a":""}'))}


def branching(depth):
    return nested(depth - 1, lambda inner: {"$or": [inner]}, {"a": 1})


def zeros(size):
    return np.broadcast_to(np.uint8(0), size)  # It takes no memory, so only a copy would be slow.


USES = {
    "TEXT_CHARACTERS": [
        lambda m, n: m.learn("杯" * n),
        lambda m, n: m.save_perception("x" * n),
        lambda m, n: m.update(1, ("go 1 " * n)[:n]),
        lambda m, n: m.recall(("go 1 " * n)[:n]),
        lambda m, n: m.forget(1, "x" * n),
    ],
    "NAME_CHARACTERS": [
        lambda m, n: m.learn("x", collection="杯" * n),
        lambda m, n: m.learn("x", tags=["t" * n]),
    ],
    "DOCUMENT_BYTES": [
        lambda m, n: m.learn("x", of_bytes(n)),
        lambda m, n: m.start_session(of_bytes(n)),
        lambda m, n: m.save_perception("x", metadata=of_bytes(n)),
        lambda m, n: m.recall(context_filter=of_bytes(n)),
    ],
    "DOCUMENT_DEPTH": [
        lambda m, n: m.learn("x", nested(n)),
        lambda m, n: m.learn("y", '{"a":' * n + "1" + "}" * n),
        lambda m, n: m.save_perception("x", data=nested(n, lambda inner: [inner])),
        lambda m, n: m.count({".".join("a" * n): 1}),
    ],
    "FILTER_DEPTH": [lambda m, n: m.recall("x", context_filter=branching(n))],
    "FILTER_TESTS": [lambda m, n: m.recall("x", context_filter={f"k{i}": i for i in range(n)})],
    "RESULTS": [lambda m, n: m.recall("x", n), lambda m, n: m.sessions(n)],
    "NEAREST_RESULTS": [lambda m, n: m.nearest("at", np.zeros((-(-n // 10_000), 1)), 10_000)],
    "PATHS": [lambda m, n: m.table(["a"] * n), lambda m, n: m.summarize("a", by=["b"] * n)],
    "ESTIMATE_TARGETS": [lambda m, n: m.estimate("at", np.zeros((n, 1)), ["force"])],
    "ESTIMATE_HORIZON": [lambda m, n: m.estimate("$data.at", [0], ["$data.force"], horizon=n)],
    "MOTION_STEPS": [lambda m, n: m.match("$data.at", np.zeros((n, 2)))],
    "TAGS": [lambda m, n: m.learn("x", tags=[f"t{i}" for i in range(n)])],
    "REPLACED": [lambda m, n: m.learn("the drawer is mended", replaces=[1] * n)],
    "DETECTIONS": [lambda m, n: m.observe([{"name": "pea", "id": 1, "place": "pot"}] * n)],
    "THING_CHARACTERS": [lambda m, n: m.observe([{"name": "#" * n, "id": "a" * n, "place": "b"}])],
}
# Reaching these takes seconds or gigabytes, so only passing them is tested.
TOO_LARGE_TO_REACH = {
    "PAYLOAD_BYTES",
    "PAYLOAD_CONTAINERS",
    "EXPORT_LINE_BYTES",
    "TABLE_CELLS",
    "GET_BYTES",
}


def test_every_limit_is_tested():
    assert {name for name in vars(limits) if name.isupper()} - TOO_LARGE_TO_REACH == set(USES)


@pytest.mark.slow
@pytest.mark.parametrize("name", USES)
def test_a_limit_is_exact_and_what_it_lets_in_can_be_exported(
    store, open_memory, new_db, tmp_path, name
):
    limit = getattr(limits, name)
    store.learn("the drawer sticks")
    for use in USES[name]:
        before = store.collections(), store.history(1)
        with pytest.raises(ValidationError, match=f"expected.* ({limit:,}|{limit}) ?"):
            use(store, limit + 1)
        assert (store.collections(), store.history(1)) == before
        use(store, limit)
    other = open_memory(new_db())
    other.import_(store.export(tmp_path / "export")["path"])
    assert other.collections() == store.collections()


def test_input_that_would_never_end_is_refused(open_memory):
    memory, loop = open_memory(), {}
    loop["a"] = loop
    doubling = {"a": nested(30, lambda inner: [inner, inner], "x" * 100_000)}
    for endless in (loop, doubling, {"a": zeros(10**12)}, '{"a":' * 100_000, nested(10_000)):
        for argument in ("context", "metadata", "data"):
            with pytest.raises(ValidationError, match=f"{argument}: expected at most"):
                memory.save_perception("x", **{argument: endless})
        with pytest.raises(ValidationError, match="context_filter: expected at most"):
            memory.recall(context_filter=endless)
    assert memory.count() == 0


def test_a_payload_past_its_limit_is_refused(open_memory):
    assert limits.PAYLOAD_BYTES > 256 << 20
    with pytest.raises(ValidationError, match=f"at most {limits.PAYLOAD_BYTES >> 20} MiB.*Split"):
        open_memory().save_perception("x", data=zeros(limits.PAYLOAD_BYTES + 1))


def test_an_export_line_past_its_limit_is_refused(open_memory, tmp_path, monkeypatch):
    assert limits.EXPORT_LINE_BYTES > limits.PAYLOAD_BYTES * 4 / 3 + 3 * limits.DOCUMENT_BYTES
    memory = open_memory()
    memory.save_perception("x", data=bytes(1 << 20))
    path = memory.export(tmp_path / "export")["path"]
    monkeypatch.setattr(limits, "EXPORT_LINE_BYTES", 1 << 20)
    with pytest.raises(ValidationError, match="line 2: expected under 1 MiB"):
        memory.import_(path)


@pytest.mark.parametrize("paths", [None, ["a", "b"]])
def test_a_table_past_its_limit_is_refused(open_memory, monkeypatch, paths):
    memory = open_memory()
    memory.learn_many([{"insight": "x", "context": {"a": 1, "b": 2}}] * 3)
    monkeypatch.setattr(limits, "TABLE_CELLS", 5)
    with pytest.raises(ValidationError, match="at most 5 values"):
        memory.table(paths)
