"""Numbering the distinct values of long arrays, in a few bytes of memory a row."""

import numpy as np

from lamella.data.store import Array, Scratch, index_type, row_numbers, spans


def factorised(keys: Array, scratch: Scratch) -> tuple[Array, Array]:
    """Each of (rows,) keys' position among the distinct ones in order, and how many rows each of those has."""
    order = scratch.keep(np.argsort(keys))
    codes, last = scratch.empty(order.shape, index_type(len(keys))), -1
    for some in spans(len(keys)):
        values = keys[order[max(some.start - 1, 0) : some.stop]]
        new = (values[1:] != values[:-1]) & (values[:-1] == values[:-1])  # NaNs come last, and are one key.
        ranks = last + np.cumsum(new if some.start else np.append(True, new))
        codes[order[some]], last = ranks, ranks[-1]
    sizes = np.zeros(last + 1, codes.dtype)
    np.add.at(sizes, codes, codes.dtype.type(1))
    return codes, scratch.keep(sizes)


def first_rows(codes: Array, count: int) -> Array:
    """(count,) the row in which each code first occurs."""
    rows = row_numbers(len(codes))
    firsts = np.full(count, len(codes), rows.dtype)
    np.minimum.at(firsts, codes, rows)
    return firsts


def determines(codes: Array, values: Array) -> bool:
    """Whether rows that share a code, a whole number from 0, all have one value."""
    own = np.empty(codes.max() + 1, values.dtype)
    own[codes] = values
    return bool((own[codes] == values).all())


def midranks(values: Array) -> Array:
    """(rows,) each value's rank. Equal values share the middle of theirs."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[inverse])


def repeats(keys: Array) -> int:
    """How many of (rows,) keys equal an earlier one."""
    ordered = np.sort(keys)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def shuffled(count: int, generator: "np.random.Generator") -> Array:
    """`generator.permutation(count)`, in half the memory."""
    generator.shuffle(numbers := row_numbers(count))
    return numbers


def among(keys: Array, others: Array) -> Array:
    """As `np.isin`, which takes several times the memory."""
    ordered, found = np.sort(others), np.zeros(len(keys), bool)
    for some in spans(len(keys) if len(others) else 0):
        found[some] = ordered.take(np.searchsorted(ordered, keys[some]), mode="clip") == keys[some]
    return found


def few_values(values: Array, most: int) -> Array | None:
    """The distinct values in order, or None as soon as there are more than `most`."""
    found = values[:0]
    for some in spans(len(values), max(4096, 4 * most)):
        # Asking for the counts keeps NumPy from importing numpy.ma.
        found = np.unique(np.concatenate([found, values[some]]), return_counts=True)[0]
        if len(found) > most:
            return None
    return found


def mixed(values: Array) -> Array:
    """The SplitMix64 finaliser: the same hashes on every machine and NumPy version."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(values ^ (values >> np.uint64(31)))
