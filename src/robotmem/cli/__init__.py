"""The `robotmem` command: its commands put together, and how a run ends.

`--help` loads every module here, so they import numpy, rich and the store only inside functions.

Private: any release may change it.
"""

import io
import re
import sys
import warnings
from collections.abc import Sequence

import click

from robotmem.cli import everyday, upkeep
from robotmem.cli.invocation import shared_options
from robotmem.cli.output import tell
from robotmem.core.errors import RobotMemError
from robotmem.process import own_the_process

_FAILED = 1
_MISUSED = 2
_INTERRUPTED = 130

# The help lists the commands in the order of their modules. These begin its sections.
_HEADINGS = {
    "demo": "Start here",
    "start-session": "Record, recall and correct",
    "get": "Look inside",
    "summarize": "Count the evidence",
    "check": "Look after a store",
}
_DEFINED = [each for part in (everyday, upkeep) for each in vars(part).values()]

# People leave @, / and spaces in a password unescaped. The bounds keep a long message quick.
_PASSWORD = re.compile(
    r"""(:/+[^:/\s]*:) (?:\S{,4000}|[^/]{,200}) (?=@)
      | (\w:) [^/\s]{1,200} (?=@)  # a URL without its scheme
      | (password\s*=\s*) (?:'[^']*'|[^&\s]+)""",
    re.IGNORECASE | re.VERBOSE,
)


class _Sections(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args and not ctx.resilient_parsing:  # click 8.1 would call this a success.
            click.echo(ctx.get_help(), err=True)
            ctx.exit(_MISUSED)
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for name, each in self.commands.items():
            if name in _HEADINGS:
                formatter.write_paragraph()
                formatter.write_heading(_HEADINGS[name])
            with formatter.indentation():
                formatter.write_dl([(f"{name:{width}}", each.get_short_help_str(100))])


@click.group(
    cls=_Sections,
    commands=[each for each in _DEFINED if isinstance(each, click.Command)],
    params=shared_options(),
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda name: name.replace("_", "-"),
    },
)
@click.version_option(package_name="robotmem", message="%(package)s %(version)s")
def robotmem() -> None:
    """Experience for robots and agents: record what happened, and recall it later."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    if arguments is None:
        own_the_process()
    if sys.stdout is None or sys.stderr is None:  # A service may start with either closed.
        sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _report("Warning", str(message))
        try:
            # On Windows, click would otherwise expand the query "*" into file names.
            status = robotmem.main(
                arguments, "robotmem", standalone_mode=False, windows_expand_args=False
            )
            return status or 0
        except click.UsageError as error:
            _report("Error", _misuse(error))
            return _MISUSED
        except (RobotMemError, click.ClickException, OSError) as error:
            _report("Error", str(error))
            return _FAILED
        except (click.Abort, KeyboardInterrupt):
            tell("Interrupted.")
            return _INTERRUPTED


def _misuse(error: click.UsageError) -> str:
    message = error.format_message()
    if not message.endswith((".", "?", "?)")):
        message += "."
    if isinstance(error, click.NoSuchOption) and not error.option_name.startswith("--"):
        message += " Put -- before text that starts with a dash."
    return f"{message} See `{error.ctx.command_path if error.ctx else 'robotmem'} --help`."


def _report(kind: str, message: str) -> None:
    """A message may quote any argument, and so a URL that was typed in the wrong place."""
    tell(f"{kind}: " + _PASSWORD.sub(r"\1\2\3***", message))
