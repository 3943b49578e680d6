"""Small data and networks for the tests of the report and the board."""

import numpy as np
import pytest

import lamella as lm
from lamella.report import Recorder

HOSTILE = ["</script><img src=x onerror=alert(1)>", "constructor", "{{ 7*7 }} \"'&"]


def blobs(rows=400, seed=0, spread=1.0):
    """Three classes that the first two of four columns tell apart."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 3
    centres = np.array([[0, 0, 0, 0], [3, 0, 0, 0], [0, 3, 0, 0]])
    return lm.Dataset((centres[y] + spread * random.normal(size=(rows, 4))).astype(np.float32), y, (0, 1, 2))


def small(updater=None, units=16, **settings):
    return lm.Network([lm.Dense(units), lm.Output()], updater=updater or lm.Adam(0.02), threads=1, **settings)


def recorded(folder, net=None, data=None, listeners=(), **fit):
    net = net or small()
    net.fit(data or blobs(), listeners=[Recorder(folder), *listeners], **{"epochs": 12} | fit)
    return net


def hostile_table(path):
    """Blobs as a table whose classes, categories and first column are named to break a page."""
    import pandas as pd

    data = blobs(300)
    columns = {HOSTILE[0]: data.x[:, 0], "depth": data.x[:, 1], "sort": np.repeat(HOSTILE, 100)}
    pd.DataFrame(columns | {"label": np.array(HOSTILE)[data.y]}).to_csv(path, index=False)
    return lm.read_table(path)


def until(page, condition):
    """Playwright's own waiting for a function needs eval, which the pages forbid."""
    for _ in range(600):
        if result := condition():
            return result
        page.wait_for_timeout(100)
    pytest.fail("the page never got there")
