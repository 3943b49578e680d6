"""The most memory that some work holds at once."""

import tracemalloc

import pytest

import lamella as lm


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_of_refusing(path, match=None):
    """For a model's file that must not open."""

    def load():
        with pytest.raises(lm.ModelFileError, match=match):
            lm.load(path)

    return peak_of(load)
