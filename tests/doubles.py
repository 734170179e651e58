"""A clock and a small model, for tests that are about something else."""

import re
import zlib
from datetime import datetime, timedelta, timezone

import numpy as np


class Clock:
    def __init__(self):
        self.now = datetime(2026, 3, 9, 10, 30, tzinfo=timezone.utc)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


class WordEmbedder:
    """The sum of a fixed random vector for each word."""

    def __init__(self, name="words", dimension=128):
        self.name = name
        self.dimension = dimension

    def embed(self, texts):
        vectors = np.zeros((len(texts), self.dimension))
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                seed = zlib.crc32(f"{self.name} {word}".encode())
                vector += np.random.default_rng(seed).standard_normal(self.dimension)
        return vectors


def ids(recalled):
    return [memory["id"] for memory in recalled["memories"]]
