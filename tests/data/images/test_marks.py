import msgspec
import numpy as np
import pytest
from photos import SCENES, photo
from PIL import Image, ImageDraw
from scipy import ndimage
from sklearn.svm import SVC

from lamella.data import datasets
from lamella.data.dataset import Dataset
from lamella.data.encoders.image import ImageEncoder
from lamella.data.images.marks import describe
from lamella.data.images.morphology import parts
from lamella.data.images.read import conform, read_images
from lamella.errors import ShapeError

TRAIN, TEST = datasets.digits()
PLAIN = ImageEncoder(height=28, width=28, channels=1)


@pytest.fixture(scope="module")
def classify():
    model = SVC(C=5).fit(TRAIN.x[:2000].reshape(2000, -1) / 255, TRAIN.y[:2000])
    return lambda x: model.predict(x.reshape(len(x), -1) / 255)


def saved(folder, pictures):
    for index, picture in enumerate(pictures):
        (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(
            folder / f"{index}.bmp"
        )
    return folder


@pytest.mark.parametrize("scene", SCENES)
def test_a_photo_of_a_digit_is_recognised(tmp_path, classify, scene):
    number = list(SCENES).index(scene)
    digits, rng = TRAIN[3 * number : 3 * number + 3], np.random.default_rng(number)
    data = read_images(saved(tmp_path, (photo(x[..., 0], scene, rng) for x in digits.x)), schema=TRAIN.schema)
    assert classify(data.x).tolist() == digits.y.tolist()
    assert data.notices[0].startswith("Redrew 3 pictures")


@pytest.mark.parametrize("beside", ["box", "finger", "room", "dots"])
def test_what_is_beside_the_digit_is_left_out(tmp_path, beside):
    page = Image.new("L", (320, 240), 210)
    page.paste(20, (90, 50), Image.fromarray(TEST.x[0, ..., 0]).resize((130, 130)))
    busy = page.copy()
    draw = ImageDraw.Draw(busy)
    if beside == "box":
        draw.rectangle((80, 45, 230, 195), None, 20, 2)
    elif beside == "finger":
        draw.ellipse((250, 150, 300, 350), 90)
    elif beside == "room":
        busy = Image.fromarray(np.random.default_rng(0).integers(0, 200, (24, 32), np.uint8)).resize(
            page.size
        )
        busy.paste(page.crop((60, 0, 260, 200)), (60, 0))
    else:
        for place in [(20, 20), (300, 30), (40, 200), (100, 170)]:
            draw.circle(place, 1.5, 20)
    clean, found = read_images(saved(tmp_path, [page, busy]), schema=TRAIN.schema).x.reshape(2, -1)
    assert np.corrcoef(clean, found)[0, 1] > 0.95


def test_pictures_in_form_are_unchanged(tmp_path):
    data = read_images(saved(tmp_path, TEST.x[:200, ..., 0]), schema=TRAIN.schema)
    np.testing.assert_array_equal(data.x, TEST.x[:200])
    assert data.notices == ()
    assert read_images(tmp_path).schema.marks.extent == TRAIN.schema.marks.extent


def test_other_models_leave_pictures_alone(tmp_path):
    inverted = 255 - TEST.x[:3]
    np.testing.assert_array_equal(read_images(saved(tmp_path, inverted[..., 0]), schema=PLAIN).x, inverted)


@pytest.mark.parametrize("noise", [0, 4])
def test_a_blank_page_is_named(tmp_path, noise):
    page = np.random.default_rng(0).normal(180, noise, (200, 300)).astype(np.uint8)
    data = read_images(saved(tmp_path, [page]), schema=TRAIN.schema)
    assert not data.x.any()
    assert "nothing drawn" in data.notices[0]
    assert "0.bmp" in data.notices[0]


def filled(box):
    picture = Image.new("L", (28, 28))
    ImageDraw.Draw(picture).rounded_rectangle(box, 4, 220)
    return np.tile(np.asarray(picture)[..., None], (20, 1, 1, 1))


@pytest.mark.parametrize(
    "x",
    [
        filled((4, 0, 23, 27)),
        filled((4, 4, 23, 23)),
        255 - TEST.x,
        TEST.x * np.uint8([1, 0, 0]),
        np.array([np.roll(x, row % 9 - 4, axis=1) for row, x in enumerate(TEST.x)]),
        np.random.default_rng(0).integers(0, 256, (20, 28, 28, 3), np.uint8),
        np.zeros((1, 28, 28, 1), np.uint8),
    ],
    ids=["clothes", "filled", "dark", "coloured", "placed anywhere", "photos", "blank"],
)
def test_other_pictures_are_not_marks(x):
    assert describe(x).marks is None


def test_the_schema_survives_json():
    assert msgspec.json.decode(msgspec.json.encode(TRAIN.schema), type=ImageEncoder) == TRAIN.schema


def test_conform_changes_nothing_that_fits():
    assert conform(TEST, TRAIN.schema) is TEST
    shifted = Dataset(np.roll(TEST.x, 4, axis=1))
    assert conform(shifted, TRAIN.schema).x is shifted.x
    np.testing.assert_array_equal(
        conform(Dataset(TEST.x.reshape(-1, 784) / 255), PLAIN).x, TEST.x, strict=True
    )


def test_conform_resizes_and_redraws(classify):
    dark = Dataset(255 - TRAIN.x[:30].repeat(3, axis=3), TRAIN.y[:30])
    assert conform(dark, ImageEncoder(height=8, width=9, channels=1)).x.shape == (30, 8, 9, 1)
    assert classify(conform(dark, TRAIN.schema).x).tolist() == dark.y.tolist()
    with pytest.raises(ShapeError, match=r"\(28, 28, 1\).*\(4,\)"):
        conform(datasets.iris(), PLAIN)


@pytest.mark.parametrize("density", [0.1, 0.4, 0.6])
def test_parts_are_scipys(density):
    mask = np.random.default_rng(0).random((40, 53)) < density
    part, boxes = parts(mask)
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    assert len(boxes) == count == len(set(zip(part, labels[mask], strict=True)))
    expected = [[r.start, c.start, r.stop, c.stop] for r, c in ndimage.find_objects(labels)]
    assert sorted(boxes.tolist()) == sorted(expected)
