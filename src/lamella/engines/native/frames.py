"""Planning the ops between `fold` and `unfold`, whose rows are frames: each example has several.

Emitters need not know. For such an op they see a larger batch, cut into as many tasks, and so a frame passes
through all of its layers while it is in the cache.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from lamella.engines.native.division import Division, cost
from lamella.engines.native.plan import Buffer, Work
from lamella.graph.value import Value


def divisions(nodes: Sequence[Value], capacity: int, threads: int) -> tuple[Division, dict[Value, Division]]:
    """How the batch is cut, and how it is for those nodes that work on frames."""
    frames = _frames_of(nodes)
    if not frames:
        return Division.of(nodes, capacity, threads), {}
    further = sum(
        cost(node) * (count - 1) * capacity for node, count in frames.items() if node.op != "update"
    )
    whole = Division.of([*nodes, Value("frames", (), (), {"cost": further}, batched=False)], capacity)
    found: dict[Value, Division] = {}
    for count in set(frames.values()) - {1}:
        folded = [node for node in frames if frames[node] == count]
        own = replace(Division.of(folded, capacity * count), frames=count, parallel=whole.parallel)
        if not all(node.batched for node in folded):  # A sum over the batch has a part for each task.
            own = replace(own, tasks=whole.tasks)
            own = replace(own, tile=min(own.tile, own.block))
        found |= dict.fromkeys(folded, own)
    return whole, found


def _frames_of(nodes: Sequence[Value]) -> dict[Value, int]:
    frames: dict[Value, int] = {}
    if not any(node.op == "fold" for node in nodes):
        return frames
    for node in nodes:
        # An update may compute its gradient itself, tile by tile.
        sources = [x for x in node.inputs if x in frames and (x.batched or node.op == "update")]
        if node.op == "fold":
            frames[node] = node.inputs[0].shape[0]
        elif sources and node.op != "unfold":
            frames[node] = frames[sources[0]]
    for node in reversed(nodes):  # The gradient of a sum over the batch has no frames among its inputs.
        if node in frames and node.op != "fold":
            frames.update({x: frames[node] for x in node.inputs if x.batched})
    return frames


def note_frames(works: Sequence[Work]) -> None:
    """Tell each job and each batched buffer how many rows an example has in it. A buffer goes by its writer."""
    seen: set[Buffer] = set()
    for work in works:
        for job in work.jobs:
            job.frames = work.frames
        for call in [*work.calls, *(call for job in work.jobs for call in job.calls)]:
            for _, buffer in call.buffers():
                if buffer.batched and buffer not in seen:
                    buffer.frames = work.frames
                    seen.add(buffer)
