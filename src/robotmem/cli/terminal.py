"""Drawing on a terminal. All text passes through `visible`, and none is read as markup."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import click

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table
    from rich.text import Text

    from robotmem.operations.progress import Progress

# Control codes, line separators, bidirectional controls, lone surrogates and invisible tags.
UNSAFE = re.compile(
    "[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_UNWRAPPED = 1 << 20


@dataclass(frozen=True)
class Words:
    """`note` is shown faintly after `text`."""

    text: str
    style: str = ""
    note: str = ""


Cell: TypeAlias = str | Words


@dataclass(frozen=True)
class Rows:
    """A table. The column headed `wrapping` gives way in a narrow terminal."""

    rows: Sequence[dict[str, Cell]]
    wrapping: str


# A dict is a list of labels with their values.
Block: TypeAlias = Cell | Rows | dict[str, Cell]
Page: TypeAlias = Iterable[Block]


def visible(text: str) -> str:
    """`text` on one line, with whatever a terminal would obey or cannot show written as escapes."""
    escaped = UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def tell(message: str) -> None:
    """One line on standard error."""
    click.echo(visible(message), err=True)


def show(page: Page, *, to_errors: bool = False) -> None:
    """In a pipe nothing is wrapped, so that each row is one line for `grep`."""
    from rich.console import Console

    on_screen = (sys.stderr if to_errors else sys.stdout).isatty()
    console = Console(stderr=to_errors, width=None if on_screen else _UNWRAPPED)
    with console.capture() as drawn:
        for block in page:
            console.print(_drawn(block, "\n" if on_screen else "  "))
    lines = (line.rstrip(" ") for line in drawn.get().split("\n"))
    click.echo("\n".join(lines), nl=False, err=to_errors, color=True)


@contextmanager
def progress_bar(activity: str) -> Iterator["Progress"]:
    """A bar on standard error while the block runs. It pulses until there is something to tell."""
    from rich import progress
    from rich.console import Console

    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    with progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(activity, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _drawn(block: Block, gap: str) -> "RenderableType":
    if isinstance(block, Rows):
        return _table(block, gap)
    if isinstance(block, dict):
        return _fields(block)
    return _text(block, "  ")


def _table(block: Rows, gap: str) -> "Table":
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in block.rows[0]:
        table.add_column(heading, no_wrap=heading != block.wrapping, overflow="fold")
    for row in block.rows:
        table.add_row(*(_text(cell, gap) for cell in row.values()))
    return table


def _fields(fields: dict[str, Cell]) -> "Table":
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, cell in fields.items():
        table.add_row(_text(label, ""), _text(cell, "  "))
    return table


def _text(cell: Cell, gap: str) -> "Text":
    from rich.text import Text

    words = Words(cell) if isinstance(cell, str) else cell
    text = Text.assemble((visible(words.text), words.style))
    if words.note:
        text.append(gap + visible(words.note), "dim")
    return text
