import pytest

from robotmem.index.finder import IndexFinder
from robotmem.store.sql.feed import Feed


def _calls(monkeypatch, owner, name, is_counted=lambda *arguments: True):
    made, original = [], getattr(owner, name)

    def counted(*arguments):
        made.extend([arguments[1:]] * is_counted(*arguments))
        return original(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return made


@pytest.fixture
def builds(monkeypatch):
    """One entry for each time that an index starts from nothing."""
    return _calls(monkeypatch, Feed, "changes", lambda _, cursor: cursor is None)


@pytest.fixture
def searches(monkeypatch):
    """One entry for each time that an index is asked."""
    return _calls(monkeypatch, IndexFinder, "__init__")


@pytest.fixture
def paths_read(monkeypatch):
    """The field and the ids, for each time that the store is asked for the values at a path."""
    return _calls(monkeypatch, Feed, "values")
