import numpy as np
import pytest

from robotmem import NotFoundError, RobotMemory, ValidationError

CASES = [
    ("learn", {"insight": " \n"}, "insight: expected text that is not empty"),
    ("learn", {"insight": None}, "found None"),
    ("learn", {"insight": "a\0b"}, "NUL"),
    ("learn", {"insight": "a\ud800"}, "surrogates"),
    ("learn", {"insight": "x", "context": "{broken"}, "context: expected valid JSON.*column 2"),
    ("learn", {"insight": "x", "context": "[1]"}, "expected a JSON object"),
    ("learn", {"insight": "x", "context": '{"a": 1, "a": 2}'}, "'a' appears twice"),
    ("learn", {"insight": "x", "context": '{"a": {"b": NaN}}'}, r'context\["a"\]\["b"\].*finite'),
    ("learn", {"insight": "x", "context": {"a": np.array([0, np.inf])}}, r'\["a"\]\[1\].*inf'),
    ("learn", {"insight": "x", "context": {"a": np.datetime64("NaT", "s")}}, "a time.*NaT"),
    ("learn", {"insight": "x", "context": {"a": {1: 2}}}, "keys that are strings"),
    ("learn", {"insight": "x", "context": {"a": [object()]}}, r'\["a"\]\[0\].*object'),
    ("learn", {"insight": "x", "confidence": 1.5}, "confidence: expected.*1, found 1.5"),
    ("learn", {"insight": "x", "category": "rumour"}, "category: .*or 'observation'.*rumour"),
    ("learn", {"insight": "x", "tags": "safety"}, "tags: expected a list.*'safety'"),
    ("get", {"memory_id": 10**5000}, "memory_id: expected.*too long to show"),
    ("sessions", {"status": np.array([1, 2])}, "status: expected"),
    ("export", {"path": "~no-such-user/out.jsonl"}, "path: expected.*home directory"),
    ("export", {"path": "\ud800.jsonl"}, "path: expected a path that this system can spell"),
    ("learn_many", {"items": [{"insight": "fine"}, {"insight": ""}]}, r"items\[1\]: insight"),
    ("learn_many", {"items": [{"insight": "x", "contxt": {}}]}, "contxt"),
    ("learn_many", {"items": ["x"]}, "dict of learn's arguments"),
    ("save_perception", {"description": "x", "perception_type": "smell"}, "'visual'.*'smell'"),
    ("save_perception", {"description": "x", "data": "{broken"}, "data: expected valid JSON"),
    ("save_perception", {"description": "x", "metadata": "{broken"}, "metadata: expected"),
    ("start_session", {"context": "{broken"}, "valid JSON"),
    ("start_session", {"collection": ""}, "collection: expected"),
    ("recall", {"query": ""}, "query: expected"),
    ("recall", {"n": 0}, "n: expected.*1, found 0"),
    ("recall", {"n": True}, "n: expected"),
    ("recall", {"min_confidence": float("nan")}, "min_confidence: expected"),
    ("recall", {"since": "03/04/2026"}, "since: expected a datetime"),
    ("recall", {"min_similarity": 0.5}, 'found "\\*"'),
    ("recall", {"context_filter": {"a": {"$between": [1, 2]}}}, r'"\$between". Use \$eq'),
    ("recall", {"context_filter": {"a": {"$in": 1}}}, "expected a list"),
    ("recall", {"context_filter": {"a": {"$lt": None}}}, "expected a number"),
    ("recall", {"context_filter": {"$not": {}}}, r"\$and, \$or"),
    ("recall", {"context_filter": {"$or": []}}, "one or more filters"),
    ("recall", {"context_filter": {"a..b": 1}}, "a path of"),
    ("recall", {"spatial_sort": {"field": "p"}}, "spatial_sort.target: expected a value"),
    ("recall", {"spatial_sort": {"field": "p", "target": ["1"]}}, "target.0: expected"),
    ("recall", {"spatial_sort": {"field": "p", "target": [1], "radius": 1}}, "radius"),
    ("forget", {"memory_id": 1, "reason": ""}, "reason: expected"),
    ("forget", {"memory_id": "one", "reason": "x"}, "memory_id: expected.*'one'"),
    ("update", {"memory_id": 1, "new_content": ""}, "new_content: expected"),
    ("update", {"memory_id": 1, "new_content": "x", "context": "{"}, "valid JSON"),
]
UNKNOWN = [
    ("learn", {"insight": "x", "session_id": "99"}),
    ("learn_many", {"items": [{"insight": "fine"}, {"insight": "x", "session_id": "99"}]}),
    ("save_perception", {"description": "x", "session_id": "99"}),
    ("end_session", {"session_id": "99"}),
    ("forget", {"memory_id": 99, "reason": "x"}),
    ("update", {"memory_id": 99, "new_content": "x"}),
    ("restore", {"memory_id": 99}),
    ("get", {"memory_id": 99}),
    ("history", {"memory_id": 99}),
    ("purge", {"memory_ids": [1, 99]}),
]


def test_bad_input_is_explained_and_writes_nothing(open_memory, tmp_path):
    memory = open_memory()
    session_id = memory.start_session()["session_id"]
    memory.learn("the door sticks", session_id=session_id)
    scores = [
        ("end_session", {"session_id": session_id, "outcome_score": score}, "outcome_score: exp")
        for score in (-0.1, 1.1, "good", float("nan"))
    ]
    memory.export(tmp_path / "before")
    for call, arguments, message in CASES + scores:
        with pytest.raises(ValidationError, match=message):
            getattr(memory, call)(**arguments)
    for call, arguments in UNKNOWN:
        with pytest.raises(NotFoundError, match=r"expected.*found '?99"):
            getattr(memory, call)(**arguments)
    memory.export(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


@pytest.mark.parametrize(
    "options", [{"decay_rate": 2}, {"collection": ""}, {"embedder": 3}, {"clock": "now"}]
)
def test_a_bad_option_creates_no_file(tmp_path, options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        RobotMemory(tmp_path / "new.db", **options)
    assert not (tmp_path / "new.db").exists()


def test_a_clock_without_a_time_zone_is_refused(open_memory, clock):
    clock.now = clock.now.replace(tzinfo=None)
    with pytest.raises(ValidationError, match="time zone"):
        open_memory().learn("the door sticks")
