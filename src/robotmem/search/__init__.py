"""From a query to ranked memories, and from numbers to neighbours and estimates. No I/O.

Private: any release may change it.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ids: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
# Positions in an array.
Places: TypeAlias = NDArray[np.intp]
