"""`match`: the stretches that move like a given one."""

import numpy as np

from robotmem.core import inputs, results
from robotmem.operations.series import searching
from robotmem.runtime import Runtime
from robotmem.search.evidence import Floats, Ids
from robotmem.search.motion import best_stretches
from robotmem.search.steps import Places
from robotmem.storage.contract import repeatable


@repeatable
def match(runtime: Runtime, asked: inputs.Match) -> results.Matched:
    with searching(runtime, asked, asked.motion, is_motion=True) as search:
        unknown = search.unknown_paths()
    shelf, motion = search.shelf, search.targets

    def saved(ids: Ids, steps: Places) -> Floats:
        return runtime.store.read(
            lambda r: shelf.saved(r, asked.field, motion.shape[1], ids, steps)
        )

    # Steps never change, so other threads need not wait for the index while these are searched.
    found = best_stretches(search.steps, saved, motion, asked.n, asked.max_distance, asked.metric)
    return {
        "ids": np.array([each.id for each in found], np.int64),
        "starts": np.array([each.start for each in found], np.int64),
        "stops": np.array([each.stop for each in found], np.int64),
        "distances": np.array([each.distance for each in found], np.float64),
        "unknown_paths": unknown,
    }
