"""The calls that the manual's prose and tables show fit the real signatures."""

import ast
import inspect
import re

import pytest
from manual import PAGES, quoted, rows

import lamella as lm


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_keywords_of_calls_in_the_prose_exist(page):
    for text in quoted(page):
        if (found := re.fullmatch(r"(?:lm\.)?([A-Z]\w+)\(.*\)", text)) and found[1] in lm.__all__:
            try:
                keywords = {keyword.arg for keyword in ast.parse(text, mode="eval").body.keywords}
            except (SyntaxError, AttributeError):
                continue
            thing = getattr(lm, found[1])
            assert keywords <= {*getattr(thing, "__struct_fields__", inspect.signature(thing).parameters)}, (
                text
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_defaults_that_a_table_gives_are_the_real_ones(page):
    wrong = []
    for text in (text for _, (first, *_) in rows(page) for text in first):
        if (name := text.partition("(")[0]) in lm.__all__ and name[0].isupper() and "(" in text:
            real = inspect.signature(getattr(lm, name)).parameters
            for key, value in re.findall(r'(\w+)=("[^"]*"|-?\d[\d.e-]*|True|False|None)[,)]', text):
                wrong += [text] * (real[key].default != ast.literal_eval(value))
    assert wrong == []
