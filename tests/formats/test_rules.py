"""Terms and sameness keys are stored, so a store follows the rules that derive them."""

import hashlib
import inspect
from pathlib import Path

import pytest

from robotmem import StorageError
from robotmem.core import derived, documents, text
from robotmem.storage import migrations
from robotmem.storage.sql import writer


def test_the_version_of_the_rules_is_that_of_their_code():
    core = Path(derived.__file__).parent
    files = [
        core / "derived.py",
        core / "text.py",
        core / "dictionary.py",
        *sorted(core.glob("sameness/**/*.py")),
    ]
    files += sorted(file for file in core.glob("outdating/*.py") if file.name != "rivalry.py")
    sources = [file.read_text("utf-8") for file in files] + [inspect.getsource(documents.canonical)]
    lines = [line.strip() for source in sources for line in source.splitlines()]
    code = [line for line in lines if line and not line.startswith(("#", "RULES ="))]
    digest = hashlib.sha256("\n".join(code).encode()).hexdigest()[:12]
    assert digest == derived.RULES, f'The rules changed. In core/derived.py, set RULES = "{digest}"'


@pytest.fixture
def change_the_rules(monkeypatch):
    def change():
        monkeypatch.setitem(text._IRREGULAR, "knives", "blade")
        text._cached_terms.cache_clear()
        for module in (migrations, writer):
            monkeypatch.setattr(module, "VERSION", "other rules")

    yield change
    text._cached_terms.cache_clear()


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
