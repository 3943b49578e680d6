"""The end of a training step: the updaters, which wait until no weight is needed any more, then the score."""

from lamella.engines.native.assembly import Slot
from lamella.engines.native.division import batch_cost
from lamella.engines.native.emit.builder import PIECE, Builder, Consumer, emitter
from lamella.engines.native.emit.movement import copy
from lamella.engines.native.emit.weight_gradients import in_tiles, is_consumed_in_tiles
from lamella.engines.native.layout import LINE, round_up
from lamella.engines.native.plan import (
    PASSED,
    ROW_TASKS,
    SCORING,
    STEPS_DONE,
    TASK,
    UPDATING,
    Argument,
    Buffer,
    Call,
    Job,
    Number,
    Pointer,
    Work,
    tiled,
)
from lamella.graph.value import Value
from lamella.nn.updaters import ClipValue


@emitter("update")
def _update(plan: Builder, node: Value) -> None:
    """Inputs: the gradient, and perhaps a factor for it. The node's buffer holds each tile's penalty."""
    gradient, parts = node.inputs[0], plan.parts.get(node.inputs[0])
    if is_consumed_in_tiles(plan, gradient):
        work = in_tiles(plan, gradient, _updater(plan, node, {}))
    else:
        in_parts = parts is not None and gradient not in plan.buffers
        source = parts.buffer if parts and in_parts else plan[gradient]
        update = _updater(
            plan, node, {"parts": ROW_TASKS, "stride": parts.stride} if parts and in_parts else {}
        )
        piece = round_up(max(PIECE, gradient.size // 32), LINE) if plan.division.parallel else gradient.size
        jobs = tiled(gradient.size, piece, lambda first, count: update(first, count, source + first))
        work = Work("split", jobs=jobs, phase=UPDATING, overwrites=[plan.array(node.attrs["name"])])
    collect_penalties(plan, node, work.jobs)
    work.cost += batch_cost(node, 1)
    plan.add_work(work)


def _updater(plan: Builder, node: Value, parts: dict[str, Argument]) -> Consumer:
    arrays, settings = update_arguments(plan, node, plan.optional(node, 1))

    def calls(first: Number, count: int, gradient: Pointer) -> list[Call]:
        own = {parameter: array + first for parameter, array in arrays.items()}
        return [Call("update", gradient=gradient, count=count, **own, **settings, **parts)]

    return calls


def update_arguments(
    plan: Builder, node: Value, scale: Buffer | None
) -> tuple[dict[str, Buffer], dict[str, Argument]]:
    """The arrays that an update changes, and its settings, by the kernel's names for them."""
    rule = node.attrs["rule"]
    first_decay, second_decay = rule.updater.decays
    width = 3 * node.attrs["updaters"]
    address, _, _ = plan.slot(("step", "coefficients"), Slot(width, per_step=True))
    settings = {
        "updater": rule.updater.type_name(),
        "coefficients": Buffer(0, address=address) + STEPS_DONE * width + 3 * node.attrs["column"],
        "keep1": first_decay,
        "take1": 1 - first_decay,
        "keep2": second_decay,
        "take2": 1 - second_decay,
        "scale": scale,
        "limit": rule.clip.threshold if isinstance(rule.clip, ClipValue) else 0,
        "l1": rule.l1,
        "l2": rule.l2,
        "weight_decay": rule.weight_decay,
    }
    names = {
        "weights": node.attrs["name"],
        **{f"moment{at}": name for at, name in enumerate(node.attrs["moments"])},
    }
    return {parameter: plan.array(name) for parameter, name in names.items()}, settings


def collect_penalties(plan: Builder, node: Value, jobs: list[Job]) -> None:
    """Give each tile its own place in the buffer of penalties, which are added up in that order."""
    rule = node.attrs["rule"]
    if rule.l1 or rule.l2 or rule.weight_decay:
        penalties = plan.buffers.setdefault("penalties", Buffer(0))
        for job in jobs:
            for call in job.calls:
                if call.kernel in ("update", "update_used"):
                    # A task takes its tiles one at a time, or a band of rows in one pass.
                    assert job.tile in (1, job.block) and not job.shares
                    own = TASK * (job.block // job.tile) + PASSED
                    call.arguments["penalty"] = penalties + own + penalties.size
                    penalties.size += len(job.items[:: job.tile])


@emitter("assign")
def _assign(plan: Builder, node: Value) -> None:
    plan.add_work(
        Work("once", [copy(plan[node.inputs[0]], plan.array(node.attrs["name"]), node.size)], phase=SCORING)
    )


@emitter("score")
def _score(plan: Builder, node: Value) -> None:
    """Inputs: the loss, then the updates."""
    address, _, _ = plan.slot(("step", "scores"), Slot(1, written=True, per_step=True))
    out = Buffer(0, address=address) + STEPS_DONE
    calls = [copy(plan[node.inputs[0]], out, 1)]
    if penalties := plan.buffers.get("penalties"):
        calls.append(
            Call(
                "sum",
                term="plain",
                x=penalties,
                out=out,
                outer=1,
                count=penalties.size,
                step=1,
                inner=1,
                add=True,
            )
        )
    plan.add_work(Work("once", calls, phase=SCORING))
