import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sklearn.decomposition import PCA

from lamella.charts import scatter
from lamella.errors import FileError, LamellaError

POINTS = np.random.default_rng(0).normal(size=(60, 30)) * np.linspace(3, 0.1, 30) ** 2
NAMES = ["a", "b", "c"] * 20


def drawn(chart, *fields):
    rows = sorted(chart.spec["data"]["values"], key=lambda row: row["row"])
    return np.array([[row[field] for field in fields] for row in rows])


def test_two_columns_are_drawn_as_they_are():
    chart = scatter(POINTS[:, :2], NAMES)
    np.testing.assert_array_equal(drawn(chart, "x", "y"), POINTS[:, :2])
    assert drawn(chart, "label").ravel().tolist() == NAMES


def test_more_columns_are_projected_as_scikit_learn_does():
    pca, chart = PCA(2), scatter(POINTS)
    np.testing.assert_allclose(drawn(chart, "x", "y"), pca.fit_transform(POINTS), atol=1e-4)
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in chart.spec["encoding"]["x"]["title"]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (np.arange(60) % 10, "nominal"),
        (np.arange(60), "quantitative"),
        (np.arange(60) % 2 / 2, "quantitative"),
    ],
)
def test_numbers_are_classes_or_a_gradient(labels, kind):
    assert scatter(POINTS, labels).spec["encoding"]["color"]["type"] == kind


def test_many_rows_are_sampled_and_a_rare_class_survives():
    labels = np.where(np.arange(200_000) == 77, "rare", "common")
    chart = scatter(np.zeros((200_000, 3)), labels)
    assert drawn(chart, "label").ravel().tolist().count("rare") == 1
    assert chart.spec["title"]["subtitle"].startswith("5,000 of 200,000")


def test_classes_past_the_palette_share_a_colour():
    domain = scatter(POINTS, [f"class {n}" for n in range(60)]).spec["encoding"]["color"]["scale"]["domain"]
    assert (len(domain), domain[-1]) == (20, "(others)")


@pytest.mark.parametrize("points", [POINTS[:, 0], POINTS[:1], np.ones((3, 2, 2))])
def test_odd_shapes_draw_every_point(points):
    svg = scatter(points, NAMES[: len(points)]).to_svg()
    assert re.search(r"role-mark.*?</g>", svg)[0].count("<path") == len(points)


def test_the_suffix_picks_the_format_and_text_stays_text(tmp_path):
    names = ["</script><b>", 'a.b["c"] & \\', "constructor"]
    chart = scatter(POINTS[:, :2], names * 20, title="<i>\x00", columns=names[:2], legend='it\'s "x"')
    for name in ("plot.PNG", "plot.svg", "plot.html"):
        chart.save(tmp_path / name)
    with Image.open(tmp_path / "plot.PNG") as picture:
        assert chart._repr_png_()[1] == {"width": picture.width // 2}
    assert {*names, "<i>\\x00", 'it\'s "x"'} <= set(
        ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()
    )
    page = (tmp_path / "plot.html").read_text(encoding="utf-8")
    assert page.count("</script>") == 2
    assert "<script src" not in page
    assert json.loads(re.search(r'vegaEmbed\("#chart", (.*), \{actions', page)[1]) == chart.spec


def test_a_bad_path_is_explained(tmp_path):
    with pytest.raises(LamellaError, match=".png, .svg or .html"):
        scatter(POINTS).save(tmp_path / "plot.jpg")
    with pytest.raises(FileError, match="absent"):
        scatter(POINTS).save(tmp_path / "absent" / "plot.svg")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "nothing to draw"),
        (([[1, 2], [np.nan, 1]],), "Row 1"),
        ((POINTS, [1]), "60 points"),
        ((["a"],), "numbers"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(LamellaError, match=message):
        scatter(*arguments)
