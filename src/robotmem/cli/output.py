"""What a command prints: pages for a terminal, values in short words, or JSON.

All text passes through `visible` or JSON's escapes, and none is read as markup. What brings
rich or numpy is imported where it is used, since `--help` must not wait for them.
"""

import base64
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import click

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

    from robotmem.core.progress import Progress

_UNWRAPPED = 1 << 20
_NARROWEST_COLUMN = 24
_LONGEST_VALUE = 200
# `json.dumps` would make an encoder for each value.
json_text = json.JSONEncoder(ensure_ascii=False).encode


class Words(NamedTuple):
    """`note` is shown faintly after `text`."""

    text: str
    style: str = ""
    note: str = ""

    def __str__(self) -> str:
        return f"{self.text}  ({self.note})" if self.note else self.text


Cell: TypeAlias = str | Words


class Row(dict[str, Cell]):
    """Cells by their headings. Rows that follow each other make a table."""


# Any other dict is a list of labels with their values.
Block: TypeAlias = Cell | dict[str, Cell]
Page: TypeAlias = Iterable[Block]


def visible(text: str) -> str:
    """`text` on one line, with whatever a terminal would obey or cannot show written as escapes."""
    if text.isascii() and text.isprintable():
        return text
    from robotmem.mcp.text import UNSEEN

    unsafe = f"[\0-\x1f]|{UNSEEN.pattern}"
    escaped = re.sub(unsafe, lambda found: found[0].encode("unicode_escape").decode(), text)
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
    lines: list[str] = []
    for is_table, group in groupby(page, lambda block: isinstance(block, Row)):
        blocks: list[Any] = list(group)
        if is_table and not (on_screen or console.color_system):
            lines += _padded(blocks)
            continue
        with console.capture() as drawn:
            for each in [_table(blocks, console.width)] if is_table else map(_drawn, blocks):
                console.print(each)
        lines += drawn.get().split("\n")[:-1]
    text = "".join(line.rstrip(" ") + "\n" for line in lines)
    click.echo(text, nl=False, err=to_errors, color=True)


@contextmanager
def progress_bar(activity: str) -> Iterator["Progress | None"]:
    """A bar on standard error while the block runs. It pulses until there is something to tell."""
    if not (activity and sys.stderr.isatty()):
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(activity, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _padded(rows: Sequence[Row]) -> Iterator[str]:
    """With nothing to wrap or to colour. A table of rich's takes a minute for 100,000 rows."""
    from rich.cells import cell_len

    columns = []
    for heading in rows[0]:
        cells = [heading, *(visible(str(row[heading])) for row in rows)]
        lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        width = max(lengths)
        columns.append([cell + " " * (width - n) for cell, n in zip(cells, lengths, strict=True)])
    return map("  ".join, zip(*columns, strict=True))


def _table(rows: Sequence[Row], width: int) -> "RenderableType":
    """The widest column gives way, until the rows have to be stacked."""
    from rich.console import Group
    from rich.table import Table

    widths = {h: max(len(h), *(_text(row[h]).cell_len for row in rows)) for h in rows[0]}
    *fixed, _ = sorted(widths, key=widths.__getitem__)
    if width - sum(2 + widths[heading] for heading in fixed) < _NARROWEST_COLUMN:
        return Group(*(Group(_drawn(row), "") for row in rows))
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in rows[0]:
        table.add_column(heading, no_wrap=heading in fixed, overflow="fold")
    for row in rows:
        table.add_row(*(_text(cell, note_below=width < _UNWRAPPED) for cell in row.values()))
    return table


def _drawn(block: Block) -> "RenderableType":
    from rich.table import Table

    if not isinstance(block, dict):
        return _text(block)
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, cell in block.items():
        table.add_row(_text(label), _text(cell))
    return table


def _text(cell: Cell, note_below: bool = False) -> "Text":
    from rich.text import Text

    words = Words(cell) if isinstance(cell, str) else cell
    text = Text.assemble((visible(words.text), words.style))
    if words.note:
        note = visible(words.note)
        text.append(f"\n{note}" if note_below else f"  ({note})", "dim")
    return text


def counted(count: int, noun: str) -> str:
    """Such as "1 memory" and "2,000 memories"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def local_time(iso: str, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(iso).astimezone().strftime(form)


def size(byte_count: int) -> str:
    from rich.filesize import decimal

    return decimal(byte_count)


def paths(document: Any, *, whole: bool = False) -> Iterator[str]:
    """`path=value` for each leaf, with the paths that a filter takes. Data may be a bare value."""
    from robotmem.core.values import leaves
    from robotmem.mcp.text import brief

    for path, value in leaves(document) if isinstance(document, dict) else [("", document)]:
        is_shown_whole = whole or isinstance(value, str | int | float)
        shown = json_text(value) if is_shown_whole else brief(value, _LONGEST_VALUE)
        yield f"{path}={shown}" if path else shown


def to_json(result: object) -> str:
    """Strict JSON, also when a payload holds what JSON lacks."""
    from robotmem.mcp.text import escaped

    is_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    # Read back, NaN and infinity become text.
    plain = json.loads(json.dumps(result, default=_for_json), parse_constant=str)
    return escaped(json.dumps(plain, ensure_ascii=not is_utf8, indent=2))


def _for_json(value: Any) -> Any:
    from robotmem.core.video import Video

    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, Video):
        return {"mp4": value.data, "shape": value.shape, "fps": value.fps}
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, date):
        return value.isoformat()
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    # `tolist` would make bare integers of times, and leave long doubles as they are.
    python_type = {"M": str, "m": str, "f": float, "c": complex}.get(value.dtype.kind)
    return (value.astype(python_type) if python_type else value).tolist()
