"""Tensors as numpy arrays. They are known by their methods, since importing torch takes seconds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robotmem.core.errors import ValidationError


def is_tensor(value: object) -> bool:
    """Torch's, or an array of another library such as JAX. A `TensorDict` is a dict."""
    kind = type(value)
    has_methods = hasattr(kind, "__dlpack__") or (hasattr(kind, "detach") and hasattr(kind, "cpu"))
    return has_methods and not isinstance(value, np.ndarray | np.generic | Mapping)


def from_tensor(value: Any, name: object) -> Any:
    """A tensor's numbers, which may share its memory, and any other value as it is.

    Floats that numpy lacks, such as bfloat16, become float32, which holds them exactly.
    """
    if not is_tensor(value):
        return value
    try:
        if not hasattr(value, "detach"):
            array = np.asarray(value)
            return array.astype(np.float32) if array.dtype.kind == "V" else array
        tensor = value.detach().cpu()
        is_foreign = str(tensor.dtype).startswith(("torch.bfloat", "torch.float8"))
        return (tensor.float() if is_foreign else tensor).numpy()
    except (TypeError, RuntimeError) as error:
        raise ValidationError(
            f"{name}: expected a dense tensor of numbers, found one that cannot be read: {error}"
        ) from None
