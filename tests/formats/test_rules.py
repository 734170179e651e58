"""Terms and sameness keys are stored, so a store follows the rules that derive them."""

import hashlib
import json
from pathlib import Path

import pytest

from robotmem import StorageError
from robotmem.core import derived, text
from robotmem.core.records import Memory, Version
from robotmem.core.wordlists import WordLists
from robotmem.store import migrations
from robotmem.store.sql import writer

CORE_TESTS = Path(__file__).parents[1] / "core"
# What the labelled pairs lack: other scripts, identifiers, and unusual forms of characters.
RARE_TEXTS = [
    *("Захват держит кружку", "Η λαβή κρατά το φλιτζάνι", "पकड़ कप को पकड़ती है", "கோப்பைகள்"),
    *("القبضة تمسك الأكواب", "բաժակները", "그리퍼가 컵을 잡는다", "カップを掴む", "หยิบถ้วย"),
    *("機械臂抓住紅色杯子", "为什么门在哪里吗", "ＡＲＭ－０１ ｉｓ ５㎜", "the café is 10² m²"),
    *("gripForce bay-1-12 v1.10 C++ C# 12.50N", "🔋 low ⚠", "x" * 70, "to be", "!!!", "a" * 210),
]
CONTEXTS = [
    {"params": {"force": {"value": 12, "unit": "N"}}, "task": {"success": True, "name": "pick"}},
    {"robot": {"id": 12}, "spatial": {"position": [1.0, 2.5], "x": 3}, "room": "kitchen"},
    {"door_open": False, "level": 12, "stamp": "2025-01-02T03:04", "odom": {"yaw": 1}, "a": None},
]


def corpus():
    """Pairs of a text and its context."""
    pairs = map(json.loads, (CORE_TESTS / "pairs.jsonl").read_text("utf-8").splitlines())
    texts = [*RARE_TEXTS, *(pair[side] for pair in pairs for side in "ab")]
    for line in (CORE_TESTS / "outdating.txt").read_text("utf-8").splitlines():
        texts += line[2:].split(" | ") if line[:1] in ("+", "-") else []
    yield from ((each, {}) for each in texts)
    for each in ("The force is 12 N", "12 N holds", "The dock is in the kitchen", "Door is open"):
        yield from ((each, context) for context in CONTEXTS)


def stored_beside(content, context):
    version = Version(content, context, None, (), 0.8)
    return derived.derive(Memory("", "default", None, version, {}, None, 0, 0, 0, 0))[:-1]


def listed_words():
    """No corpus meets every entry. Comments, line breaks and the places of lists do not count."""
    core = Path(derived.__file__).parent
    files = [core / "text.txt", *core.glob("sameness/*.txt"), core / "outdating.txt"]
    return sorted(
        " ".join(lines).replace("|", " ").split()
        for file in files
        for lines in WordLists("robotmem.core", file.relative_to(core).as_posix()).sections.values()
    )


def test_the_version_of_the_rules_is_that_of_their_output():
    outputs = [stored_beside(*each) for each in corpus()]
    assert len(outputs) > 2000
    digest = hashlib.sha256(ascii([outputs, listed_words()]).encode()).hexdigest()[:12]
    assert digest == derived.RULES, f'The rules changed. In core/derived.py, set RULES = "{digest}"'


@pytest.fixture
def change_the_rules(monkeypatch):
    def change():
        monkeypatch.setitem(text._IRREGULAR, "knives", "blade")
        text._word_terms.cache_clear()
        for module in (migrations, writer):
            monkeypatch.setattr(module, "VERSION", "other rules")

    yield change
    text._word_terms.cache_clear()


@pytest.mark.parametrize("read_only", [False, True])
def test_a_store_of_other_rules_is_derived_again(open_memory, change_the_rules, read_only):
    open_memory(embedder=None).learn("the knives are sharp")
    change_the_rules()
    memory = open_memory(embedder=None, read_only=read_only)
    assert memory.recall("knives")["total"] == 1
    assert memory.check()["problems"] == []


def test_a_process_with_other_rules_cannot_write_on(open_memory, change_the_rules, monkeypatch):
    earlier, version = open_memory(embedder=None), writer.VERSION
    change_the_rules()
    open_memory(embedder=None)
    monkeypatch.setattr(writer, "VERSION", version)
    with pytest.raises(StorageError, match="Open it again"):
        earlier.learn("the knives are sharp")
