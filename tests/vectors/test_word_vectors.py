"""Using vectors."""

import pickle

import numpy as np
import pytest

import lamella as lm

TABLE = {"man": [1, 0, 0], "woman": [0, 2, 0], "king": [3, 0, 4], "queen": [0, 3, 4], "none": [0, 0, 0]}


@pytest.fixture
def vectors():
    return lm.WordVectors(TABLE, list(TABLE.values()))


def test_cosines_by_hand(vectors):
    assert vectors.similarity("king", "queen") == pytest.approx(16 / 25)
    assert vectors.similarity("king", "none") == 0
    words, cosines = zip(*vectors.nearest("king", 99), strict=True)
    assert (words, cosines) == (("queen", "man", "woman", "none"), pytest.approx((0.64, 0.6, 0, 0)))
    assert vectors.nearest([0, 5, 0], 2) == [("woman", 1), ("queen", pytest.approx(0.6))]
    # At length 1, king - man + woman is (-0.4, 1, 0.8).
    assert vectors.analogy("man", "king", "woman", 1) == [("queen", pytest.approx(1.24 / 1.8**0.5))]


def test_it_is_a_collection_of_words(vectors):
    assert (len(vectors), list(vectors), vectors.size) == (5, list(TABLE), 3)
    assert "king" in vectors and "King" not in vectors and [] not in vectors
    assert vectors[["king", "man"]].tolist() == [[3, 0, 4], [1, 0, 0]]
    assert pickle.loads(pickle.dumps(vectors)).nearest("king") == vectors.nearest("king")
    with pytest.raises(KeyError, match=r"^There is no vector for 'King' among the 5. Did you mean 'king'\?$"):
        vectors["King"]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda v: v.nearest("prince"),
        lambda v: v.nearest("king", 0),
        lambda v: v.nearest([1, 2]),
        lambda v: v.nearest(["king", "man", "woman"]),
        lambda v: v.similarity("king", None),
        lambda v: v[0],
        lambda v: v.encode("one string"),
        lambda v: v.encode([3]),
        lambda v: v.chart([]),
        lambda v: lm.WordVectors(["a", "a"], [[1], [2]]),
        lambda v: lm.WordVectors(["a"], [[1], [2]]),
        lambda v: lm.WordVectors([1], [[1]]),
        lambda v: lm.read_vectors("absent.vec"),
    ],
)
def test_mistakes_get_an_error_of_ours(mistake, vectors):
    with pytest.raises(lm.LamellaError):
        mistake(vectors)


def test_texts_become_rows(vectors):
    long = "queen of " * 70_000
    found = vectors.encode(["The King, a man.", "", ["King", "woman"], None, long, "man"])
    assert [rows.tolist() for rows in found] == [[2, 0], [], [1], [], [3] * 70_000, [0]]
    assert vectors.encode([" king, King\tman "], split="spaces")[0].tolist() == [0]


def test_they_start_an_embedding(vectors):
    net = lm.Network([lm.Embedding(len(vectors), vectors.size), lm.GlobalAvgPool()], input_shape=(None, 1))
    net.set_params({"0.weight": vectors.vectors})
    assert net.output(vectors.encode(["king and queen", "a man"])).tolist() == [[1.5, 1.5, 4], [1, 0, 0]]


def test_the_chart_keeps_the_distances_of_three_directions(vectors):
    chart = vectors.chart(["man", "woman", "king"])
    places = {row["name"]: np.array([row["x"], row["y"]]) for row in chart.spec["data"]["values"]}
    assert np.linalg.norm(places["man"] - places["woman"]) == pytest.approx(2**0.5)
    assert np.linalg.norm(places["man"] - places["king"]) == pytest.approx(0.8**0.5)
    assert ">woman<" in chart.to_svg()


def test_nothing_is_near_to_zeros(vectors):
    with pytest.warns(lm.LamellaWarning, match="all zeros"):
        assert vectors.nearest([0, 0, 0], 1) == [("man", 0)]
