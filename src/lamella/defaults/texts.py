"""The default networks for text, alone and beside other columns. docs/methods.md gives the reasons."""

import math
from dataclasses import replace

from lamella import zoo
from lamella.data.encoders.text import INPUT_NAMES
from lamella.defaults.profile import Profile
from lamella.errors import DataError
from lamella.fitting.plan import Plan
from lamella.nn.initializers import Constant
from lamella.nn.layers import Add, Concat, Dense, Dropout, Embedding, Input, Layer, Loss, Output
from lamella.nn.schedules import OneCycle, PolynomialSchedule
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import AdaGrad, Adam

_BATCH = 32
_FEW_ROWS, _PLENTY_OF_ROWS = 2000, 100_000


def linear(data: Profile) -> Plan:
    """One weight for each term and class. A margin for each class learns rare ones better than a softmax does."""
    output = data.output.replace(loss="squared_hinge") if data.output.picks_one else data.output
    # The large eps leaves a rare term's steps in proportion to its gradient, and still damps a common term's.
    updater = AdaGrad(PolynomialSchedule(0.6), eps=0.9 / _BATCH)
    return Plan(NetworkSpec([output], updater=updater, init=Constant(0), fit=_fit(data, 5)))


def named(name: str, data: Profile, width: int | None = None) -> Plan:
    """A ready network. `width` is that of the word vectors that it starts from, if it does."""
    assert data.tokens is not None
    if name not in (*zoo.FOR_TEXT, "lstm", "mlp"):
        raise DataError(f"{name} is not made for text. Try text_cnn, transformer, lstm or mlp.")
    if data.tokens.sequence == (name == "mlp"):
        raise DataError(f"{name} takes its text in another form. Train with lamella.workflows.train(model=).")
    if name == "mlp":
        layers: list[Layer] = [Dense(64), Dropout(0.5), data.output]
    elif name == "lstm":
        rest = zoo.lstm(output=data.output).blueprint.spec.layers
        layers = [Embedding(data.tokens.size, width or 64, name=zoo.TOKENS), *rest]
    else:
        made = zoo.FOR_TEXT[name](data.tokens.size, width or 64, output=data.output)
        layers = list(made.blueprint.spec.layers)
    return Plan(NetworkSpec(layers, updater=Adam(OneCycle(0.003), beta2=0.99), fit=_fit(data, 4)))


def linear_beside(data: Profile, table: Plan) -> Plan:
    """The table's network and a linear one of the text, whose answers are added.

    Words can learn any row by heart, and would leave the columns nothing to learn from. So they begin late, on
    what is left, and not at all if they say nothing of the target.
    """
    *hidden, output = _with_input(table)
    assert isinstance(output, Output)
    fit = table.network.fit
    rate = OneCycle(round((15 if output.takes_probabilities else 3) / fit.epochs, 4), warmup=0.9)
    updater = AdaGrad(rate, eps=1 / fit.batch_size)
    of_text = Dense(data.outputs, "identity", False, name="of_text", init=Constant(0), updater=updater)
    layers = [
        *hidden,
        Dense(data.outputs, "identity", name="of_columns", l2=output.l2),
        Input(name=INPUT_NAMES[1]),
        of_text if data.words_tell else of_text.replace(frozen=True, updater=None),
        Add(inputs=("of_columns", "of_text")),
        Loss(
            output.loss,
            scale_target=output.scale_target,
            keep_sign=output.keep_sign,
            backtest=output.backtest,
        ),
    ]
    plan = replace(table, network=table.network.replace(layers=layers, preprocess=None))
    return replace(plan, patience=table.patience and fit.epochs, members=2) if data.words_tell else plan


def joined(text: Plan, table: Plan) -> Plan:
    """Any network for text, with the table's hidden layers beside its own."""
    *of_columns, last, output = _with_input(table)
    *of_text, end, of_text_alone = text.network.layers
    layers = [*of_columns, last.replace(name="of_columns"), Input(name=INPUT_NAMES[1]), *of_text]
    layers += [
        end.replace(name="of_text"),
        Concat(inputs=("of_columns", "of_text")),
        output.replace(l2=of_text_alone.l2),
    ]
    return replace(text, network=text.network.replace(layers=layers))


def _with_input(table: Plan) -> list[Layer]:
    return [Input(name=INPUT_NAMES[0], preprocess=table.network.preprocess), *table.network.layers]


def _fit(data: Profile, epochs: int) -> Fit:
    """Few rows take more epochs, and very many fewer."""
    usual = min(max(data.rows, _FEW_ROWS), _PLENTY_OF_ROWS)
    return Fit(min(math.ceil(epochs * math.sqrt(usual / data.rows)), 50), _BATCH)
