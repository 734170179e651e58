"""A package's names, loaded on first use.

Type checkers see them as imports under `TYPE_CHECKING`, where `import name as name` exports one.
"""

import dis
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """The `__getattr__`, `__dir__` and `__all__` of the calling `package`, from those imports.

    They are read from its bytecode, as `modulefinder` does, since a robot may have no source files.
    """
    homes, module = {}, ""
    for step in dis.get_instructions(sys._getframe(1).f_code):
        if step.opname == "IMPORT_NAME":
            module = step.argval
        elif step.opname == "IMPORT_FROM" and module.startswith(package) and module != __name__:
            homes[step.argval] = module

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(homes[name]), name)
        setattr(sys.modules[package], name, value)
        return value

    return load, lambda: sorted(homes), sorted(homes)
