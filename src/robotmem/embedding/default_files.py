"""The two files of the default model: which bytes they are, and where they come from."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from robotmem.core.errors import EmbeddingError
from robotmem.embedding.download import Download, WrongFiles, cache_folder

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHTS = "onnx/model_quantized.onnx"
TOKENIZER = "tokenizer.json"
SHA256 = {
    WEIGHTS: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}


def cached(name: str) -> Path:
    """The cache's copy of a file. The right bytes will do under any revision."""
    copies = _copies(name)
    for file in copies:
        if _is_genuine(file, name):
            return file
    if copies:
        raise EmbeddingError(mismatch(name, copies[0], f"at {copies[0]}"))
    raise EmbeddingError(f"The model {REPOSITORY} is not cached.")


def mismatch(name: str, file: Path, where: str) -> str:
    found = "a file that cannot be read"
    with suppress(OSError):
        found = f"{sha256(file)[:12]}…"
    return (
        f"Expected {name} of {REPOSITORY} to have the SHA-256 {SHA256[name][:12]}…, "
        f"found {found} {where}."
    )


def sha256(file: Path) -> str:
    status = file.stat()
    return _sha256(file, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=16)
def _sha256(file: Path, *version: int) -> str:
    """Remembered, because each call looks at the cache again while the model is away."""
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _copies(name: str) -> list[Path]:
    return sorted(filter(Path.is_file, cache_folder(REPOSITORY).glob(f"snapshots/*/{name}")))


def _is_genuine(file: Path, name: str) -> bool:
    with suppress(OSError):  # Another process is replacing it.
        return sha256(file) == SHA256[name]
    return False


def _fetch() -> None:
    from huggingface_hub import constants, hf_hub_download

    def fetch(name: str, *, again: bool) -> Path:
        return Path(hf_hub_download(REPOSITORY, name, revision=REVISION, force_download=again))

    for name in (TOKENIZER, WEIGHTS):
        # The client takes on trust whatever the cache has under that name or checksum.
        file = fetch(name, again=any(not _is_genuine(copy, name) for copy in _copies(name)))
        if not _is_genuine(file, name):
            message = mismatch(name, file, f"from {constants.ENDPOINT}")
            file.resolve().unlink(missing_ok=True)
            file.unlink(missing_ok=True)
            raise WrongFiles(f"{message} It was not kept. Set HF_ENDPOINT to another hub.")


download = Download(REPOSITORY, _fetch, REVISION)
