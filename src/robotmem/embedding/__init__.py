"""Models that turn text into vectors."""

from robotmem.embedding.choice import choose_embedder
from robotmem.embedding.onnx import OnnxEmbedder
from robotmem.embedding.protocol import (
    Embedder,
    embed_queries,
    relevance_threshold,
    understands,
    unrelated_similarity,
)
from robotmem.embedding.sentence_transformers import SentenceTransformerEmbedder

__all__ = [
    "Embedder",
    "OnnxEmbedder",
    "SentenceTransformerEmbedder",
    "choose_embedder",
    "embed_queries",
    "relevance_threshold",
    "understands",
    "unrelated_similarity",
]
