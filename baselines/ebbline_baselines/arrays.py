"""Array types, and the guards against rounding. A grid has a row per period and a column per series."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

TINY = 1e-9  # a weight or a share that counts for nothing, but can be divided by
DUST = 1e-12  # a difference on the log scale that only rounding makes
