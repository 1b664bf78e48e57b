"""A type that the methods share with their kernels, which are imported late since numba is slow to load."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
