"""Commands that run until they are stopped."""

import click

from robotmem.cli.invocation import Invocation, command
from robotmem.core.errors import EmbeddingError
from robotmem.process import close_when_stopped, settle_for_long


@command("view")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--read-only", is_flag=True, help="Allow no changes.")
def view(run: Invocation, port: int, no_browser: bool, read_only: bool) -> None:
    """Explore and correct the store in a local web page."""
    from robotmem.viewer import serve

    try:
        model = run.chosen_model()
    except EmbeddingError:  # Only searching by meaning needs it, and the page says when it cannot.
        model = "none"
    settle_for_long()
    serve(
        run.db,
        collection=run.collection_name,
        embedder=model,
        port=port,
        open_browser=not no_browser,
        read_only=read_only,
    )


@command("mcp")
@click.option(
    "--collections",
    metavar="NAME",
    multiple=True,
    help="Another collection that the agent may use, or '*' for all. Repeat it for several.",
)
def mcp(run: Invocation, collections: tuple[str, ...]) -> None:
    """Serve one collection to an agent, as MCP tools on stdio."""
    from robotmem.mcp import serve

    with run.open("create", with_model=True) as memory:
        close_when_stopped(memory.close)
        settle_for_long()
        serve(memory, collections="*" if "*" in collections else collections)
