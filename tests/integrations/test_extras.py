import importlib
import sys

import pytest

from robotmem import MissingExtraError


@pytest.mark.parametrize(
    ("extra", "package"), [("gymnasium",) * 2, ("langgraph",) * 2, ("sb3", "stable_baselines3")]
)
def test_without_its_package_an_integration_gives_the_install_command(extra, package, monkeypatch):
    module = f"robotmem.integrations.{extra}"
    monkeypatch.delitem(sys.modules, module, raising=False)
    for name in [package, *(name for name in sys.modules if name.startswith(f"{package}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(MissingExtraError, match=rf'pip install "\.\[{extra}\]"'):
        importlib.import_module(module)
