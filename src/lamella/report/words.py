"""The words that weigh most with a model of text, found by showing it each word alone."""

import numpy as np

from lamella.data.text.grams import common_words
from lamella.data.text.inputs import text_input
from lamella.evaluation import Evaluation
from lamella.evaluation.counts import ClassCounts
from lamella.report.answers import Answers
from lamella.report.page import Card

_TRIED, _SHOWN, _MOST_CLASSES, _MOST_TEXTS = 1500, 12, 20, 5000


def telling_words(answers: Answers) -> dict[str, list[str]]:
    """For each of the commonest classes, or for higher and lower numbers: the test data's words, strongest first."""
    schema, texts = answers.source.schema, answers.data.texts
    if schema is None or texts is None or answers.truth is None:
        return {}
    main = texts.columns.index(texts.main)
    chosen, counts = common_words(texts.main, texts.rows[:_MOST_TEXTS], _TRIED)
    words = [texts.main.words[at] for at in chosen]
    columns = [["", *words] if at == main else [""] * (len(words) + 1) for at in range(len(texts.columns))]
    inputs = answers.examples[np.zeros(len(words) + 1, np.intp)].inputs
    inputs[answers.network.blueprint.inputs[-1].name] = text_input(schema, columns)
    values = answers.decoded(answers.output_for(inputs)).astype(np.float64)
    if isinstance(result := answers.result, ClassCounts):
        values = np.log(values.clip(1e-30))
        if isinstance(result, Evaluation):  # One class gains what the others lose.
            values -= values.mean(axis=1, keepdims=True)
        common = np.argsort(-result.class_examples[: values.shape[1]], kind="stable")[:_MOST_CLASSES]
        sides = {str(result.classes[at]): values[:, at] for at in np.sort(common)}
    else:
        sides = {"Higher": values[:, 0], "Lower": -values[:, 0]}
    found = {}
    for name, scores in sides.items():
        # A rare word may say much, but of few texts.
        weights = (scores[1:] - np.median(scores[1:] if len(words) > _SHOWN else scores[0])) * np.log1p(
            counts[chosen]
        ) ** 0.5
        found[name] = [words[at] for at in np.argsort(-weights, kind="stable")[:_SHOWN] if weights[at] > 0]
    return found


def words_card(answers: Answers) -> Card | None:
    """As a table, if the examples have text."""
    if not (found := telling_words(answers)):
        return None
    remark = "The words of the test data that move the answer furthest by themselves. Commoner words count for more."
    heading = "Class" if isinstance(answers.result, ClassCounts) else "Answer"
    rows = [[name, " ".join(words)] for name, words in found.items()]
    return Card("The words that weigh most", remark, "full", table=[[heading, "Words"], *rows], prose=(1,))
