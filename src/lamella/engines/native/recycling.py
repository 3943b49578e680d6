"""Memory for the arrays that each call needs anew: a forward pass's results, and a `fit`'s snapshots.

The system's first touch of fresh memory can take as long as the products that fill it. So the memory of one large
array is kept for the next, once the array and every view of it are gone.
"""

import collections
import contextlib
import math
import weakref

import numpy as np
from numpy.typing import NDArray

from lamella.graph.value import Shape

# In numbers. The allocator reuses smaller arrays by itself, and larger ones are too much to hold on to.
SMALLEST_RECYCLED, _LARGEST = 1 << 20, 1 << 25

_spare: collections.deque[NDArray[np.float32]] = collections.deque(maxlen=1)


def recycled(shape: Shape, dtype: type[np.float32]) -> NDArray[np.float32]:
    """Like `np.empty`."""
    size = math.prod(shape)
    if not SMALLEST_RECYCLED <= size <= _LARGEST:
        return np.empty(shape, dtype)
    memory = np.empty(0, dtype)
    with contextlib.suppress(IndexError):
        memory = _spare.pop()
    if not size <= memory.size <= 2 * size:
        memory = np.empty(size, dtype)
    # NumPy's views skip to the array that owns the memory, but stop at one that has it from a buffer.
    lent = np.frombuffer(memory.data, dtype, size)
    weakref.finalize(lent, _spare.append, memory).atexit = False  # An exit handler may still hold it.
    return lent.reshape(shape)
