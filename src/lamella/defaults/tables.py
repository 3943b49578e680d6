"""The default network for a table. docs/defaults.md gives the reasons."""

import math
from dataclasses import replace

from lamella.defaults.profile import Profile
from lamella.fitting.plan import Plan
from lamella.nn.initializers import Constant
from lamella.nn.layers import Concat, Dense, Dropout, EmbedCategories, Layer, LearnedScale, Output
from lamella.nn.preprocessing import Quantiles
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam

_MOST_BINS, _MOST_ONE_HOT, _MOST_CUTS = 600, 64, 8
_FEWEST_TO_STOP = 100
_MANY_OUTPUTS = 100  # With more, the output layer is most of the work.
_PLENTY_OF_ROWS = 1_000_000  # More rows take fewer epochs, and so about as many steps.


def for_table(data: Profile) -> Plan:
    """The mean of several small networks, each stopped early on a tenth of the rows of its own."""
    rows, stops = data.rows, data.divisible and data.rows >= _FEWEST_TO_STOP
    bins = min(round(3 * rows**0.3), 48, _MOST_BINS // max(data.numbers, 1))
    network = NetworkSpec(
        _layers(data, stops),
        preprocess=Quantiles(bins, cuts=_MOST_CUTS, balanced=True),
        updater=Adam(OneCycle(0.008), beta2=0.95),
        init="xavier",
        fit=_fit(rows, 125 * rows**0.3 * (1 if stops else 0.25 if rows < _FEWEST_TO_STOP else 0.5)),
    )
    plan = Plan(network, members=_members(data))
    # A cycle of rates needs long patience: its best epochs come when the rate has fallen.
    patience = max(network.fit.epochs // 2, 3)
    return replace(plan, validation=0.1, patience=patience, staggered=True) if stops else plan


def _members(data: Profile) -> int:
    """Averaging gains most on few rows, and more for probabilities than for quantities."""
    if data.outputs > _MANY_OUTPUTS:
        return 4 if data.outputs <= 10 * _MANY_OUTPUTS and data.rows < 300_000 else 2
    if data.rows < 10_000:
        return 8 if data.task == "regress" else 12
    return 6 if data.rows < 40_000 else 4 if data.rows < 300_000 else 2


def _layers(data: Profile, stops: bool) -> list[Layer]:
    """The output reads the inputs too, so what is merely additive takes none of the hidden units."""
    rows, regresses = data.rows, data.task == "regress"
    width = 128 if rows >= 100_000 or data.outputs > 16 else 64
    dropout, l1 = _restraint(data, stops)
    layers = [
        LearnedScale(bias=False, l2=rounded(0.5 / rows), name="scaled"),
        *(Dense(width, l1=l1), dropout),
        *(Dense(width), dropout),
        *(Dense(width), dropout.replace(name="hidden")),
        *([Concat(inputs=("scaled", "hidden"))] if data.outputs <= _MANY_OUTPUTS else []),
        _output(data).replace(l2=rounded((10 if regresses else 20) / rows)),
    ]
    if data.categories <= _MOST_ONE_HOT:
        return layers
    # Without the penalty, a column of noise is learned by heart before the others are learned at all.
    return [EmbedCategories(over=_MOST_ONE_HOT, init=Constant(0), l2=rounded(20 / rows)), *layers]


def _restraint(data: Profile, stops: bool) -> tuple[Dropout, float | None]:
    """The dropout, and the l1 that switches off columns of noise. Both are stronger if nothing stops training."""
    rows, columns = max(data.rows, 200), min(data.shape[-1], 25)
    if not stops:
        return Dropout(0.2), rounded(0.0025 * columns / math.sqrt(rows))
    rate = min(max(3.4 / math.sqrt(rows), 0.04), 0.2)
    if data.task == "regress":  # Either costs a quantity more than it does a class.
        return Dropout(rounded(0.4 * rate)), None
    return Dropout(rounded(rate)), rounded(0.015 * columns / rows)


def _output(data: Profile) -> Output:
    """Skewed amounts are learned as logarithms, but by a loss that is least at their mean, so none is biased."""
    if data.skewed and not (data.output.backtest or data.tokens):  # A trend or a text adds to the answer.
        return data.output.replace(loss="tweedie", activation="exp")
    return data.output


def _fit(rows: int, steps: float) -> Fit:
    """Whole epochs that come to about `steps`."""
    size = 32 if rows < 1000 else 64 if rows < 5000 else 128 if rows < 10_000 else 256
    least_epochs = math.ceil(8 * min(_PLENTY_OF_ROWS / rows, 1))
    return Fit(max(math.ceil(steps / math.ceil(0.9 * rows / size)), least_epochs), size)


def rounded(number: float) -> float:
    """To two digits, as a spec shows it."""
    return float(f"{number:.2g}")
