"""Models that turn text into vectors."""

from robotmem.embedding.choice import choose_embedder
from robotmem.embedding.onnx import OnnxEmbedder
from robotmem.embedding.protocol import Embedder, covers, relevance_threshold
from robotmem.embedding.sentence_transformers import SentenceTransformerEmbedder

__all__ = [
    "Embedder",
    "OnnxEmbedder",
    "SentenceTransformerEmbedder",
    "choose_embedder",
    "covers",
    "relevance_threshold",
]
