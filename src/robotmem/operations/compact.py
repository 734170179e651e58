"""`compact`."""

from robotmem.core import results
from robotmem.index.saved import remove_index
from robotmem.runtime import Runtime


def compact(runtime: Runtime) -> results.Compacted:
    def size() -> int:
        return runtime.store.read(lambda reader: reader.survey.size_bytes())

    before = size()
    remove_index(runtime.store)
    runtime.store.compact()
    return {"bytes_before": before, "bytes_after": size()}
