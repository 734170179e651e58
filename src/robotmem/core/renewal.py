"""Which vectors of format 1, in a store or in an export, must be made again."""

from robotmem.core.dictionary import is_chinese
from robotmem.core.passages import is_long

_DEFAULT_MODEL_OF_FORMAT_1 = "Xenova/all-MiniLM-L6-v2"


def was_embedded_otherwise(text: str, model_name: str) -> bool:
    """Long texts had no vectors for their passages, and Chinese was not glossed."""
    return is_long(text) or (model_name == _DEFAULT_MODEL_OF_FORMAT_1 and is_chinese(text))
