"""Experience for robots and agents: record what happened, and recall it later."""

from typing import TYPE_CHECKING

from robotmem.core.lazy_imports import on_first_use

if TYPE_CHECKING:
    from robotmem.api.fitted import Monitor as Monitor
    from robotmem.api.fitted import Policy as Policy
    from robotmem.api.functions import changes as changes
    from robotmem.api.functions import configure as configure
    from robotmem.api.functions import default_memory as default_memory
    from robotmem.api.functions import end_session as end_session
    from robotmem.api.functions import forget as forget
    from robotmem.api.functions import learn as learn
    from robotmem.api.functions import observe as observe
    from robotmem.api.functions import recall as recall
    from robotmem.api.functions import save_perception as save_perception
    from robotmem.api.functions import start_session as start_session
    from robotmem.api.functions import update as update
    from robotmem.api.functions import using as using
    from robotmem.api.memory import RobotMemory as RobotMemory
    from robotmem.api.recorder import Recorder as Recorder
    from robotmem.api.recording import Episode as Episode
    from robotmem.core.errors import EmbeddingError as EmbeddingError
    from robotmem.core.errors import MissingExtraError as MissingExtraError
    from robotmem.core.errors import NotFoundError as NotFoundError
    from robotmem.core.errors import RobotMemError as RobotMemError
    from robotmem.core.errors import RobotMemWarning as RobotMemWarning
    from robotmem.core.errors import StorageError as StorageError
    from robotmem.core.errors import ValidationError as ValidationError
    from robotmem.core.video import Video as Video
    from robotmem.embedding import Embedder as Embedder
    from robotmem.embedding import OnnxEmbedder as OnnxEmbedder
    from robotmem.embedding import SentenceTransformerEmbedder as SentenceTransformerEmbedder
    from robotmem.formats.videos import as_video as as_video
    from robotmem.formats.videos import read_video as read_video
    from robotmem.mcp.text import as_text as as_text
    from robotmem.mcp.tools import tools as tools
else:  # So that the pytest plugin and `--help` do not pay for numpy.
    __getattr__, __dir__, __all__ = on_first_use(__name__)
