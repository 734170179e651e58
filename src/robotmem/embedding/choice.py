"""For the viewer."""

from robotmem.embedding import EmbedderChoice, choose_embedder

__all__ = ["EmbedderChoice", "choose_embedder"]
