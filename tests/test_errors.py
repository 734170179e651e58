from robotmem.core.errors import MissingExtraError


def test_a_missing_extra_gives_the_command_that_installs_it():
    error = MissingExtraError.of("The MCP server", "mcp")
    assert isinstance(error, ImportError)
    assert 'pip install ".[mcp]"' in str(error)
