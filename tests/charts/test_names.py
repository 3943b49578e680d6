from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from lamella import charts
from lamella.charts.names import shortened

PIECES = st.lists(st.sampled_from(["a", "b", "…", "learning rate ", "x" * 30]), max_size=6).map("".join)


@given(st.lists(PIECES, unique=True, max_size=12), st.integers(13, 40))
def test_names_that_differ_still_do_once_they_are_cut(names, most):
    short = shortened(names, most)
    assert len(set(short)) == len(names) and all(len(own) <= most + 5 for own in short)
    assert all(
        own == name for own, name in zip(short, names, strict=True) if len(name) <= most and "…" not in name
    )


def test_an_axis_shows_where_long_names_differ_and_takes_none_for_code():
    long = [f"the reading of the sensor in room {room} over the last twelve hours" for room in ("17", "42")]
    plain = ["if", "constructor", "datum.label", "\"'\\"]
    drawn = list(
        ElementTree.fromstring(charts.bars([*long, *plain], range(6), title="", x="").to_svg()).itertext()
    )
    assert set(plain) <= set(drawn) and all(
        any(f" {room} " in text for text in drawn) for room in ("17", "42")
    )
