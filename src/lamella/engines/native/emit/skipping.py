"""When a product gains from skipping the zeros of its left matrix, and what that kernel has to be told."""

from lamella.engines.native.emit.builder import Builder
from lamella.engines.native.emit.movement import transposed_batch
from lamella.engines.native.layout import Panels, odd_lines, round_up
from lamella.engines.native.machine import InstructionSet
from lamella.engines.native.patches import Patches
from lamella.engines.native.plan import COUNT, Argument, Buffer, Call, Number, Pointer, Work
from lamella.engines.native.sparsity import is_half_zeros
from lamella.graph.value import Value

# What tells the kernel where its left matrix and that one's marks lie.
Left = dict[str, Argument]

# The kernel loads a vector for each multiply-add, and so reaches three quarters of the peak at best. That pays
# at half zeros on the builds where it has been timed, and anywhere for so few rows that loads are the limit.
_GAINS_AT_HALF = ("avx2", "avx512")
_FEW_ROWS = 2
# In vectors. In a group that is not full, each multiply-add waits for the one before it.
_FULL_GROUP, _NARROWEST_GROUP = 8, 6
_SHALLOWEST = 32
# Groups are wider than panels, so there may be too few of them to keep this share of the threads busy.
_BUSY_ENOUGH = 0.8
_PART_DEPTH = 64


def group_width(plan: Builder, panels: Panels) -> int:
    """How many columns to take at once: the fewest whole panels that leave the multipliers least idle."""
    vectors = panels.width // plan.isa.lanes

    def time(size: int) -> int:
        whole, rest = divmod(panels.count, size)
        return whole * max(size * vectors, _FULL_GROUP) + (max(rest * vectors, _FULL_GROUP) if rest else 0)

    return min(range(1, min(plan.isa.widest_group // vectors, panels.count) + 1), key=time) * panels.width


def gains_on(isa: InstructionSet) -> bool:
    """Whether this build has been found to gain from skipping half of the terms of a wide product."""
    return isa.name in _GAINS_AT_HALF


def gains_at_half(plan: Builder, right: Panels, few_rows: bool = False) -> bool:
    """Whether a product with this right matrix is faster if it skips half of its terms."""
    wide = min(group_width(plan, right), right.columns) >= _NARROWEST_GROUP * plan.isa.lanes
    return wide and right.rows >= _SHALLOWEST and (few_rows or gains_on(plan.isa))


def group_for(
    plan: Builder, node: Value, left: Value, right: Panels, patches: Patches, by_columns: bool
) -> int:
    """The width of a group if a product over rows should skip zeros, or else 0."""
    if not patches.is_plain or patches.depth != patches.channels or right.width == plan.isa.lanes:
        return 0
    group, rows = group_width(plan, right), plan.division.capacity * patches.count
    divides = not by_columns or right.columns / round_up(right.columns, group * plan.threads) >= _BUSY_ENOUGH
    gains = is_half_zeros(left) and divides and gains_at_half(plan, right, rows <= _FEW_ROWS)
    return group if gains or node.attrs.get("sparse") else 0


def right(panels: Panels, group: int) -> dict[str, Argument]:
    """What tells the kernel that its right matrix lies in these panels."""
    return {"b_step": panels.width, "b_panel": panels.stride, "width": panels.width, "group": group}


def rows_of(plan: Builder, x: Value) -> Left:
    """Mark a value's rows, and give it as a left matrix."""
    rows = x.size // x.width
    call, left = _by_rows(plan[x], COUNT * rows, x.width, Buffer(rows * _words(x.width), batched=True))
    plan.add_work(Work("rows", [call], cost=4 * x.size * plan.division.capacity))
    return left


def rows_in_a_pass(x: Buffer, rows: int, width: int) -> tuple[Call, Left]:
    """The call that marks (rows, width) for one pass, and that as a left matrix."""
    return _by_rows(x, rows, width, Buffer(rows * _words(width), local=True))


def _by_rows(x: Pointer, rows: Number, width: int, marks: Pointer) -> tuple[Call, Left]:
    call = Call("mark_rows", x=x, rows=rows, columns=width, marks=marks, words=_words(width))
    return call, {
        "a": x,
        "a_row": width,
        "a_step": 1,
        "marks": marks,
        "mark_row": _words(width),
        "mark_word": 1,
    }


def columns_in_a_pass(x: Buffer, width: int, rows: Number, most_rows: int) -> tuple[Call, Left]:
    """The call that marks the columns of (rows, width) for one pass, and its transpose as a left matrix."""
    marks = Buffer(_words(most_rows) * width, local=True)
    call = Call("mark_columns", x=x, rows=rows, columns=width, marks=marks)
    return call, {"a": x, "a_row": 1, "a_step": width, "marks": marks, "mark_row": 1, "mark_word": width}


def all_columns_of(plan: Builder, x: Value) -> Left:
    """Transpose a value over the whole batch, mark that, and give it as a left matrix."""
    length = odd_lines(plan.division.capacity * (x.size // x.width))
    marks = Buffer(x.width * _words(length))

    def marking(out: Pointer, first: Number, rows: int) -> Call:
        return _by_rows(out, rows, length, marks + first * _words(length))[0]

    turned = transposed_batch(plan, x, x.width, length, marking)
    return _by_rows(turned, x.width, length, marks)[1]


def _words(depth: int) -> int:
    return 2 * -(-depth // _PART_DEPTH)
