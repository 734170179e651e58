"""Models that turn text into vectors, and how a user chooses one.

Private: import the models from `robotmem` itself.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from robotmem.core.errors import EmbeddingError, ValidationError
from robotmem.embedding.onnx import REPOSITORY, WEIGHTS, OnnxEmbedder
from robotmem.embedding.protocol import Embedder
from robotmem.embedding.sentence_transformers import SentenceTransformerEmbedder

__all__ = ["Embedder", "OnnxEmbedder", "SentenceTransformerEmbedder"]

EmbedderChoice: TypeAlias = Embedder | str | os.PathLike[str] | None


def choose_embedder(choice: EmbedderChoice = "default") -> Embedder | None:
    """The model that `choice` names. Nothing is loaded yet.

    "default" is `$ROBOTMEM_MODEL`, else MiniLM. "none" is `None`: keywords only.
    """
    if choice == "default":
        choice = os.environ.get("ROBOTMEM_MODEL", "").strip() or choice
    if choice is None or isinstance(choice, Embedder):
        return choice
    if not isinstance(choice, str | os.PathLike) or not str(choice).strip():
        raise ValidationError(
            "embedder: expected a model's name or folder, None, or an object with `name` and "
            f"`embed(texts)`, found {choice!r}."
        )
    if choice in ("default", REPOSITORY):
        return OnnxEmbedder()
    if str(choice).lower() == "none":
        return None
    folder = Path(choice).expanduser()
    if (folder / WEIGHTS).is_file():
        return OnnxEmbedder(folder)
    is_path = not isinstance(choice, str) or folder.is_absolute() or choice.startswith(".")
    if is_path and not folder.is_dir():
        raise EmbeddingError(f"Expected a model folder at {folder}, found none.")
    return SentenceTransformerEmbedder(choice)


def wait_for_download(embedder: Embedder) -> None:
    """Tries again at once for a model that is away. If that fails, its next use says why."""
    if isinstance(embedder, OnnxEmbedder | SentenceTransformerEmbedder):
        with suppress(EmbeddingError):
            embedder._model.get(insist=True)
