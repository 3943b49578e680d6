"""Reading and writing files of vectors."""

import gzip
import json
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lamella as lm
from lamella.vectors.formats import binary, text

WORDS, NUMBERS = ["the", "Köln", "1990"], [[0.5, -1.25, 2], [0.00051, 0, -3], [1, 2, 3.5]]
LINES = "the 0.5 -1.25 2\nKöln 0.00051 0 -3\n1990 1 2 3.5\n"


def packed(ending=b"\n", header=b"3 3\n", words=None):
    records = zip(words or map(str.encode, WORDS), NUMBERS, strict=True)
    return header + b"".join(word + b" " + struct.pack("<3f", *row) + ending for word, row in records)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "v").write_bytes(content.encode() if isinstance(content, str) else content)
        return lm.read_vectors(path, **options)

    return read


@pytest.fixture(params=[1 << 20, 48], ids=["whole", "in blocks"])
def blocks(request, monkeypatch):
    for module in (binary, text):
        monkeypatch.setattr(module, "_BLOCK_BYTES", request.param)


FORMS = {
    "word2vec": "3 3\n" + LINES,
    "GloVe": LINES,
    "fastText": "3 3\n" + LINES.replace("\n", " \n"),
    "DL4J": "3 3 97\nB64:dGhl 0.5 -1.25 2.0\nB64:S8O2bG4= 5.1E-4 0.0 -3.0\n1990 1.0 2.0 3.5\n",
    "Windows": "\ufeff3 3\r\n" + LINES.replace("\n", "\r\n"),
    "old Mac": LINES.replace("\n", "\r"),
    "UTF-16": LINES.encode("utf-16"),
    "tabs": LINES.replace(" ", "\t"),
    "padded": "\n3 3\n" + LINES.replace(" ", "  ").replace("\n", "\n\n  "),
    "no last break": LINES.strip(),
    "gzip": gzip.compress(LINES.encode(), mtime=0),
    "binary": packed(),
    "binary without breaks": packed(b""),
    "binary gzip": gzip.compress(packed(), mtime=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_vectors(form, read, blocks):
    found = read(FORMS[form], threads=2)
    assert found.words == WORDS
    np.testing.assert_array_equal(found.vectors, np.float32(NUMBERS))
    assert read(FORMS[form], limit=2).words == WORDS[:2]
    assert read(FORMS[form], limit=9).words == WORDS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("4 3\n" + LINES, r"line 5: it ends after 3 of the 4 words"),
        ("2 3\n" + LINES, r"line 4: there are more words than the 2"),
        ("3 4\n" + LINES, r"line 2 has 3 numbers, and the header says 4"),
        (LINES * 4 + "\ncut 1 2", r"line 14 has 2 numbers, and the first line has 3. The file is cut short"),
        (LINES + "long 1 2 3 4\n", r"line 4 has 4 numbers"),
        (LINES + "two 1 2 3 lines 4 5 6\n", r"line 4 has 6 numbers"),
        (LINES + "late 1 2 3 x\n", r"line 4: 'x' is not a number"),
        (LINES * 3 + "odd 1 x 3\n", r"line 10: 'x' is not a number"),
        (LINES.replace(".", ","), r"line 1: '0,5' is not a number. Write it with a decimal point"),
        (LINES + "nan 1 nan 3\n", r"line 4: the vector of 'nan' has a number that is not finite"),
        (LINES + "huge 1 1e99 3\n", r"line 4"),
        (LINES + "B64:*** 1 2 3\n", r"line 4: 'B64:\*\*\*' is not a word in base64"),
        ("name,a,b\nthe,1,2\n", r"line 1 is not a word and its numbers"),
        ("\nIt was 1 of the best.\n", r"line 2 is not a word and its numbers"),
        ("", "is empty"),
        ("0 3\n", "holds no vectors"),
        (packed()[:-6], r"word 3: it ends after 2 of the 3 words"),
        (packed(header=b"2 3\n"), r"word 3: there is more than the 2 words"),
        (packed(header=b"3 2\n"), r"word 2 does not start where it should"),
        (packed(words=[b"a", b"\xffb", b"c"]), r"word 2: the word is not UTF-8"),
        (gzip.compress(LINES.encode(), mtime=0)[:-9], "damaged or cut short"),
        (b"\x80\x04\x95gensim", "a pickle.*save_word2vec_format"),
        (struct.pack("<2i", 793712314, 12), "a whole fastText model"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "Lamella reads the vectors of"),
        ("999999999999 300\n" + LINES, "the limit is 50,000,000"),
        ("3 99999999\n" + LINES, "from 1 to 65,536"),
        (packed(header=b"40000000 300\n"), "the limit is 8 GiB"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_a_fault_is_named_with_its_place(content, message, read, blocks):
    with pytest.raises(lm.DataError, match=message):
        read(content, threads=2)


def test_a_cut_anywhere_in_a_line_is_noticed(read):
    numbers = np.random.default_rng(0).normal(size=(40, 4))
    whole = "".join(f"w{at} {' '.join(f'{x:.4f}' for x in row)}\n" for at, row in enumerate(numbers))
    for end in range(whole.index("w39") + 1, len(whole) - 1):
        with pytest.raises(lm.DataError, match=r"line 40"):
            read(whole[:end])


def test_a_bomb_and_an_endless_line_are_refused(read):
    with pytest.raises(lm.DataError, match="more than real data does"):
        read(gzip.compress(LINES.encode() + b"\n" * (40 << 20)))
    with pytest.raises(lm.DataError, match="line 4 is longer than the limit"):
        read(LINES + "7" * (7 << 20))


def test_the_oddities_of_published_files(read):
    assert read(LINES + ". . . 1 2 3\nat a@b.c 1 2 3\n\x85 1 2 3\n").words[3:] == [
        ". . .",
        "at a@b.c",
        "\x85",
    ]
    assert read(packed(words=[b"a", "bé".encode()[:-1], b"c"])).words == ["a", "b", "c"]
    with pytest.warns(lm.LamellaWarning, match="repeats 1 word .'the'."):
        found = read(LINES + "the 9 9 9\nend 7 7 7\n")
    assert (found.words, found["the"][0], found["end"][0]) == ([*WORDS, "end"], 0.5, 7)


def test_a_zip_of_one_file_is_that_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "glove.zip", "w") as archive:
        archive.writestr("glove.50d.txt", LINES)
    assert lm.read_vectors(path).words == WORDS
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("glove.100d.txt", LINES)
    with pytest.raises(lm.DataError, match="holds glove.100d.txt, glove.50d.txt: unpack it"):
        lm.read_vectors(path)


@pytest.mark.parametrize(
    "name", ["dl4j_04_no_header.txt", "fasttext_lee.vec", "glove.txt", "word2vec_text.txt"]
)
def test_real_text_files_against_a_plain_loop(name, shared_data):
    lines = (path := shared_data / "vectors" / name).read_text("utf-8").splitlines()
    rows = [fields for line in lines if len(fields := line.split()) > 2]
    found = lm.read_vectors(path)
    assert found.words == [row[0] for row in rows]
    np.testing.assert_array_equal(found.vectors, np.float32([list(map(float, row[1:])) for row in rows]))


def test_real_binary_and_zip(shared_data):
    stored = (path := shared_data / "vectors" / "word2vec_binary.bin").read_bytes()
    found = lm.read_vectors(path)
    assert stored == b"2747 10\n" + b"".join(word.encode() + b" " + found[word].tobytes() for word in found)
    found = lm.read_vectors(shared_data / "vectors" / "dl4j_beta5_word2vec.zip")
    nearest = [(word, round(cosine, 4)) for word, cosine in found.nearest("day", 4)]
    assert nearest == [("night", 0.7412), ("week", 0.6906), ("game", 0.6289), ("year", 0.598)]
    assert (found.words[0], found.counts[0]) == ("it", 29200)


def test_what_is_written(tmp_path):
    vectors = lm.WordVectors(WORDS, NUMBERS, [9, 5, 2])
    for name in ("v.vec", "v.TXT", "v.bin", "v.zip"):
        vectors.save(tmp_path / name)
    assert (
        (tmp_path / "v.vec").read_text("utf-8") == (tmp_path / "v.TXT").read_text("utf-8") == "3 3\n" + LINES
    )
    assert (tmp_path / "v.bin").read_bytes() == packed()
    with zipfile.ZipFile(tmp_path / "v.zip") as archive:
        assert archive.read("syn0.txt").startswith(b"3 3 0\nB64:dGhl 0.5 -1.25 2\nB64:S8O2bG4= 0.00051 ")
        assert archive.read("frequencies.txt").startswith(b"B64:dGhl 9 1\n")
        assert json.loads(archive.read("config.json"))["layersSize"] == 3
        assert {"syn1.txt", "codes.txt", "huffman.txt"} < set(archive.namelist())


@settings(max_examples=25)
@given(st.data(), st.sampled_from([".vec", ".bin", ".zip"]), st.integers(1, 4))
def test_any_words_and_numbers_come_back_or_are_refused(tmp_path, data, suffix, size):
    words = data.draw(st.lists(st.text(max_size=5), min_size=1, max_size=4, unique=True))
    real = st.floats(width=32, allow_nan=False, allow_infinity=False)
    numbers = np.float32([[data.draw(real) for _ in range(size)] for _ in words])
    numbers[0, 0] = 0.5  # A binary file of a few bytes that are all letters would be taken for faulty text.
    try:
        lm.WordVectors(words, numbers).save(path := tmp_path / f"v{suffix}")
    except lm.DataError as error:
        assert suffix != ".zip" and "Save a .zip" in str(error)
        return
    found = lm.read_vectors(path)
    assert (found.words, found.vectors.tobytes()) == (words, numbers.tobytes())


def test_a_refused_save_leaves_the_file(tmp_path):
    (path := tmp_path / "v.vec").write_text("earlier")
    with pytest.raises(lm.DataError, match="cannot hold the words 'New York'"):
        lm.WordVectors(["New York"], [[1]]).save(path)
    with pytest.raises(lm.DataError, match="not finite"):
        lm.WordVectors(["a"], [[np.nan]]).save(path)
    with pytest.raises(lm.SpecError, match="End the name in .vec"):
        lm.WordVectors(["a"], [[1]]).save(tmp_path / "v.csv")
    assert path.read_text() == "earlier"
