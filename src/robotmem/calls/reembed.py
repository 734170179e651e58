"""`reembed`."""

from functools import partial

from robotmem.calls.runtime import Runtime
from robotmem.calls.runtime.encoder import Encoder
from robotmem.core import results
from robotmem.core.errors import ValidationError
from robotmem.core.progress import Progress
from robotmem.embedding import Embedder, wait_for_download
from robotmem.embedding.checked import BATCH
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer


def reembed(runtime: Runtime, embedder: Embedder | None, progress: Progress) -> results.Reembedded:
    """New vectors are staged beside the old, which serve until one transaction swaps them all."""
    if embedder is None:
        raise ValidationError("embedder: expected the model to move to, found None.")
    encoder = Encoder(embedder)
    wait_for_download(embedder)
    model = encoder.model
    runtime.write(lambda writer: writer.stage_vectors(model))
    embedded = done = 0
    last_id = runtime.store.read(lambda reader: reader.feed.last_id())

    while done < last_id:
        texts = dict(runtime.store.read(partial(Reader.unstaged, after_id=done, limit=BATCH)))
        if not texts:
            break
        vectors = encoder.encode(list(texts.values()))
        staged = list(zip(texts, texts.values(), vectors, strict=True))
        runtime.write(partial(Writer.stage_vectors, model=model, staged=staged))
        embedded, done = embedded + len(texts), max(texts)
        progress(min(done, last_id), last_id)

    runtime.write(lambda writer: writer.adopt_staged(model))
    runtime.use(encoder)
    embedded += runtime.fill_vectors()
    return {"model": model.name, "dimension": model.dimension, "embedded": embedded}
