"""Bags, and the steps of tables that change only where they were read. native/kernels/bags.h says how."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from lamella.engines.native.assembly import Slot
from lamella.engines.native.division import batch_cost
from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.emit.movement import row_order, zeros
from lamella.engines.native.emit.updates import collect_penalties, update_arguments
from lamella.engines.native.journal import Journal
from lamella.engines.native.layout import LINE, address_of, round_up
from lamella.engines.native.plan import (
    COUNT,
    FAR_APART,
    ROWS,
    SCORING,
    START,
    UPDATING,
    Argument,
    Buffer,
    Call,
    Job,
    Work,
)
from lamella.errors import ModelFileError
from lamella.graph.value import Value
from lamella.nn.objective import last_use_name

_SPAN, _BINNED = 6, 3  # the sizes of those structs, in numbers
_MOST_BIN_BITS = 5
_SMALLEST_BIN = 400_000  # in multiply-adds
# Below this, sorting a narrow table's entries costs more than further threads give back.
_SMALLEST_NARROW_SORT = 4_000_000


class _Strip(NamedTuple):
    """The `width` columns of a table from `left`. They start `first` into its array, and rows are `stride` apart."""

    left: int
    width: int
    first: int
    stride: int


def _strips(plan: Builder, table: Value) -> list[_Strip]:
    """The whole table, or each panel of a weight."""
    if (panels := plan.store.panels.get(table.attrs["name"])) is None:
        return [_Strip(0, table.width, 0, table.width)]
    return [
        _Strip(left, min(panels.width, table.width - left), at * panels.stride, panels.width)
        for at, left in enumerate(range(0, table.width, panels.width))
    ]


@emitter("entries")
def _entries(plan: Builder, node: Value) -> None:
    data, stride, _ = plan.slot(("feed", node.attrs["name"]), Slot(3))
    order, spans = row_order(plan, node), Buffer(_SPAN, batched=True)
    plan.buffers[node] = spans
    plan.add(node, Call("gather_spans", data=data, stride=stride, order=order, spans=spans, rows=COUNT))


def _bags(plan: Builder, node: Value, x: Value, lengths: Value | None, paired: bool) -> dict[str, Argument]:
    """The arguments by which a kernel finds the entries of `x`."""
    if x.op == "entries":
        form = x.attrs["form"]
        steps = {"code_step": form.code_step, "weight_step": form.weight_step}
        return {**steps, "whole": form.whole, "spans": plan[x], "rows": COUNT}
    spans, count = Buffer(_SPAN, batched=True), x.shape[0]
    sizes = {"rows": COUNT, "size": x.size, "steps": count, "per_step": 1 if paired else x.size // count}
    plan.add(node, Call("padded_spans", lengths=lengths and plan[lengths], spans=spans, **sizes))
    steps = {"code_step": 8, "weight_step": 8} if paired else {"code_step": 4}
    return {**steps, "base": plan[x], "spans": spans, "rows": COUNT}


@emitter("bag")
def _bag(plan: Builder, node: Value) -> None:
    x, table, *lengths = node.inputs
    bags = _bags(plan, node, x, next(iter(lengths), None), x.shape[1:] == (2,))
    out, sizes = plan.result(node), {"vocabulary": table.shape[0], "out_width": node.width}
    calls = [
        Call("bag", table=plan[table] + first, stride=stride, width=width, out=out + left, **bags, **sizes)
        for left, width, first, stride in _strips(plan, table)
    ]
    plan.add(node, *calls)


@emitter("scattered")
def _scattered(plan: Builder, node: Value) -> None:
    out, bags = plan.result(node), _bags(plan, node, node.inputs[0], None, False)
    plan.add(
        node, zeros(out, COUNT * node.size), Call("scatter_entries", vocabulary=node.size, out=out, **bags)
    )


class _Bins(NamedTuple):
    """How a batch's entries are sorted. It goes by shapes alone, as the sums of penalties and squares go by it.

    most: no batch has more entries.
    """

    low_bits: int
    bin_bits: int
    most: int

    @classmethod
    def of(cls, plan: Builder, node: Value) -> "_Bins":
        x, table, capacity = node.inputs[0], node.attrs["table"], plan.division.capacity
        cost = node.attrs["step_cost"] * capacity
        wanted = 1 if table.width < LINE and cost < _SMALLEST_NARROW_SORT else int(cost // _SMALLEST_BIN)
        # A narrow table's rows go in groups that fill cache lines, so that no two threads write to one.
        low_bits = 4 if table.width < LINE else 0
        most = x.attrs["form"].most if x.op == "entries" else capacity * node.attrs["entries"]
        return cls(low_bits, min(max(wanted, 1).bit_length() - 1, _MOST_BIN_BITS), most)


@emitter("binned")
def _binned(plan: Builder, node: Value) -> None:
    """Inputs: the codes that a `lookup` or a `bag` read, and perhaps their lengths."""
    (x, *lengths), bins, summed = node.inputs, _Bins.of(plan, node), node.attrs["summed"]
    bags = _bags(plan, node, x, next(iter(lengths), None), summed and x.shape[1:] == (2,))
    taken = Buffer(1)
    binned = plan.buffers[node] = Buffer(_BINNED * bins.most)
    bounds = plan.by_product(node, "bounds", (1 << bins.bin_bits) + 2)
    plan.add_work(Work("once", [zeros(taken, 1)], cost=1))
    sorting = {"low_bits": bins.low_bits, "bin_bits": bins.bin_bits, "places": 0 if summed else x.size}
    outputs = {"taken": taken, "binned": binned, "bounds": bounds}
    vocabulary = node.attrs["table"].shape[0]
    plan.add(node, Call("bin_entries", vocabulary=vocabulary, first_row=START, **bags, **sorting, **outputs))


def _by_bins(
    plan: Builder, node: Value, use: Callable[[_Strip, Call, Buffer, Buffer], list[Call]]
) -> tuple[Job, int]:
    """A task for each bin. `use` is given a strip, the call that sums its gradient, the used codes and the sums."""
    binned, g = node.inputs[:2]
    table, bins = binned.attrs["table"], _Bins.of(plan, binned)
    strips, count = _strips(plan, table), 1 << bins.bin_bits
    places = round_up(table.shape[0], count << bins.low_bits) // count
    distinct = min(places, bins.most)
    numbers, used = Buffer(places, local=True), Buffer(distinct + 2, local=True)
    gradient = Buffer(distinct * strips[0].width, local=True)
    shared: dict[str, Argument] = {"binned": plan[binned], "bounds": plan.buffers[binned, "bounds"]}
    shared |= {"rows": ROWS, "bin_bits": bins.bin_bits, "bin": START, "numbers": numbers, "used": used}
    calls = [Call("list_used", low_bits=bins.low_bits, **shared)]
    for strip in strips:
        sizes = {"g_width": table.width, "width": strip.width}
        summing = Call("sum_used", g=plan[g] + strip.left, gradient=gradient, **sizes, **shared)
        calls += use(strip, summing, used, gradient)
    return Job(calls, range(count), span=count), count


@emitter("used_squares")
def _used_squares(plan: Builder, node: Value) -> None:
    """Inputs: the binned entries, and the gradient of what they gave."""
    parts, summings = Buffer(0), []

    def use(strip: _Strip, summing: Call, used: Buffer, gradient: Buffer) -> list[Call]:
        summings.append(summing)
        return [summing]

    job, count = _by_bins(plan, node, use)
    for summing in summings:
        summing.arguments["squares"] = parts + parts.size + START
        parts.size += count
    plan.split([job])
    sizes = {"outer": 1, "count": parts.size, "step": 1, "inner": 1}
    plan.add_work(Work("once", [Call("sum", term="plain", x=parts, out=plan.result(node), **sizes)]))


def _journalled(plan: Builder, node: Value, used: Buffer) -> list[Call]:
    """The calls that keep what the used rows held, if the table has a journal."""
    name, (rows, width) = node.attrs["name"], node.inputs[0].attrs["table"].shape
    if name in plan.store.panels or not Journal.pays(rows, width):
        return []
    journal = plan.store.journals.get(name) or plan.store.journals.setdefault(name, Journal(rows, width))
    lists = {"listed": _at(journal.listed), "added": Buffer(2, local=True)}
    calls = [Call("list_changed", used=used, marks=_at(journal.marks), **lists)]
    for own in (name, *node.attrs["moments"]):
        journal.follow(own, plan.store.arrays[own])
        calls.append(
            Call("keep_changed", table=plan.array(own), before=_at(journal.before[own]), width=width, **lists)
        )
    return calls


def _at(array: NDArray[Any]) -> Buffer:
    return Buffer(0, address=address_of(array))


@emitter("update_used")
def _update_used(plan: Builder, node: Value) -> None:
    """Inputs: the binned entries, the gradient of what they gave, and perhaps a factor for it."""
    arrays, settings = update_arguments(plan, node, plan.optional(node, 2))

    last_use = plan.array(last_use_name(node.attrs["name"])) if node.attrs["rule"].acts_unused else None
    if last_use and last_use.size != node.inputs[0].attrs["table"].shape[0] + 1:
        raise ModelFileError(f"The updater's state for {node.attrs['name']} does not fit it.")
    idle = Buffer(0, local=True) if last_use else None

    def use(strip: _Strip, summing: Call, used: Buffer, gradient: Buffer) -> list[Call]:
        own = {parameter: array + strip.first for parameter, array in arrays.items()}
        rows = {"stride": strip.stride, "width": strip.width, "used": used, "idle": idle}
        calls = [summing, Call("update_used", gradient=gradient, **own, **rows, **settings)]
        calls[1:1] = _journalled(plan, node, used)
        if plan.is_shared and plan.isa.takes_lines_slowly:
            sizes = {"stride": strip.stride, "width": strip.width}
            calls.insert(
                -1, Call("evict_used", far_apart=FAR_APART, used=used, table=own["weights"], **sizes)
            )
        if last_use and idle and not strip.left:
            idle.size, clock = used.size, last_use + (last_use.size - 1)
            calls.insert(0, Call("count_idle", used=used, clock=clock, last_use=last_use, idle=idle))
            plan.add_work(Work("once", [Call("tick", clock=clock)], cost=1, phase=SCORING))
        return calls

    job, _ = _by_bins(plan, node, use)
    collect_penalties(plan, node, [job])
    plan.add_work(Work("split", jobs=[job], cost=batch_cost(node, plan.division.capacity), phase=UPDATING))
