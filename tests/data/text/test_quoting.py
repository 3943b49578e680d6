"""A text that holds the whole of another stays on its side of a split."""

import numpy as np
import pytest

import lamella as lm
from lamella.data.text import texts
from lamella.data.text.quoting import originals


def sentences(count, random):
    return [" ".join(f"w{n}" for n in random.integers(0, 50, random.integers(4, 30))) for _ in range(count)]


def read(lines):
    return lm.read_table({"text": lines, "label": np.arange(len(lines)) % 2}, kinds={"text": "text"})


@pytest.mark.parametrize("at_once", [50, 1 << 15])
def test_against_a_plain_search(monkeypatch, at_once):
    monkeypatch.setattr(texts, "_WORDS_AT_ONCE", at_once)
    random = np.random.default_rng(0)
    lines = sentences(60, random)
    for line in lines[:40]:
        before, after = (" ".join(["more"] * random.choice([0, 1, 5, 30])) for _ in range(2))
        lines.append(f"{before} {line} {after}".strip())
    lines += [f"{line.rpartition(' ')[0]} other ending" for line in lines[40:50]]
    lines = random.permutation(list(dict.fromkeys(lines))).tolist()
    sizes = [len(line.split()) for line in lines]

    def original(at):
        for other, line in enumerate(lines):
            if 10 <= sizes[other] < sizes[at] <= 3 * sizes[other] and f" {line} " in f" {lines[at]} ":
                return other
        return at

    held, expected = read(lines).texts, list(map(original, range(len(lines))))
    assert originals(held.main, held.rows).tolist() == expected != list(range(len(lines)))


def test_forwarded_messages_are_copies():
    lines = [line for line in sentences(80, np.random.default_rng(1)) if line.count(" ") > 9]
    forms = ["{}", "Fwd: {}", "Re: Fwd: {} Sent from my phone"]
    groups = read([form.format(line) for form in forms for line in lines]).kept_together().reshape(3, -1)
    assert (groups == groups[0]).all() and len(set(groups[0])) == len(lines)
