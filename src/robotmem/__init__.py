"""Experience for robots and agents: record what happened, and recall it later."""

from typing import TYPE_CHECKING

from robotmem.core.errors import (
    EmbeddingError,
    MissingExtraError,
    NotFoundError,
    RobotMemError,
    RobotMemWarning,
    StorageError,
    ValidationError,
)
from robotmem.core.lazy_imports import on_first_use

if TYPE_CHECKING:
    from robotmem.api.fitted import Monitor, Policy
    from robotmem.api.functions import (
        configure,
        default_memory,
        end_session,
        forget,
        learn,
        recall,
        save_perception,
        start_session,
        update,
        using,
    )
    from robotmem.api.memory import RobotMemory
    from robotmem.api.recorder import Recorder
    from robotmem.api.recording import Episode
    from robotmem.core.video import Video
    from robotmem.embedding import Embedder, OnnxEmbedder, SentenceTransformerEmbedder
    from robotmem.formats.videos import as_video, read_video
    from robotmem.mcp.text import as_text
    from robotmem.mcp.tools import tools

__all__ = [
    "Embedder",
    "EmbeddingError",
    "Episode",
    "MissingExtraError",
    "Monitor",
    "NotFoundError",
    "OnnxEmbedder",
    "Policy",
    "Recorder",
    "RobotMemError",
    "RobotMemWarning",
    "RobotMemory",
    "SentenceTransformerEmbedder",
    "StorageError",
    "ValidationError",
    "Video",
    "as_text",
    "as_video",
    "changes",
    "configure",
    "default_memory",
    "end_session",
    "forget",
    "learn",
    "observe",
    "read_video",
    "recall",
    "save_perception",
    "start_session",
    "tools",
    "update",
    "using",
]

_HOMES = {
    "Embedder": "embedding",
    "OnnxEmbedder": "embedding",
    "SentenceTransformerEmbedder": "embedding",
    "Episode": "api.recording",
    "Monitor": "api.fitted",
    "Policy": "api.fitted",
    "Recorder": "api.recorder",
    "RobotMemory": "api.memory",
    "as_text": "mcp.text",
    "tools": "mcp.tools",
    "Video": "core.video",
    "as_video": "formats.videos",
    "read_video": "formats.videos",
}


# So that the pytest plugin and `--help` do not pay for numpy.
__getattr__ = on_first_use(__name__, dict.fromkeys(__all__, "api.functions") | _HOMES)


def __dir__() -> list[str]:
    return __all__
