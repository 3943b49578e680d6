"""How a batch is cut into tasks. It goes by shapes alone, so that sums never depend on the thread count."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from lamella.engines.native.layout import round_up
from lamella.engines.native.plan import Job
from lamella.graph.value import Value

# Costs are in multiply-adds, of which a core does some tens of thousands in a microsecond.
SMALLEST_THREADED_STAGE = 150_000
_SMALLEST_DIVIDED_STEP = 1_000_000
_SMALLEST_TASK = 1_000_000
# Each step, updated weights have to travel between the cores. Small steps do not earn that back.
_COST_OF_SHARING_A_WEIGHT = 100
_ALWAYS_DIVIDED_STEP = 3_000_000
_MOST_ROW_TASKS = 16
# A pass takes so many rows that its largest value has about this many numbers, to stay in the L2 cache.
_NUMBERS_IN_A_PASS = 48 * 1024
# So many rows fill the registers in a dense layer, or in one step of a recurrent one. With ample rows it costs
# little that a weight comes from a distant cache, as from the core that has updated it.
_FEWEST_ROWS, _AMPLE_RECURRENT_ROWS, _AMPLE_DENSE_ROWS = 8, 24, 48
# Weights of more numbers than that cache holds come from afar in each pass, which this many steps make up for.
_CACHED_WEIGHTS, _STEPS_THAT_HIDE_WEIGHTS = 256 * 1024, 256

_FREE = ("reshape", "fold", "unfold", "after", "saved", "final_state", "step_index", "variable", "constant")


def cost(node: Value) -> float:
    """A rough price of one example of a batched node, or of the whole of another."""
    if "cost" in node.attrs:
        return float(node.attrs["cost"])
    match node.op:
        case "recurrent" if "projects" in node.attrs:
            return node.shape[0] * (node.inputs[1].size + node.inputs[-2].size) + 8 * node.size
        case "matmul" | "conv2d" | "recurrent":
            return node.size // node.width * node.inputs[1].size + 8 * node.size
        case "input_gradient" | "recurrent_gradient":
            return node.inputs[0].size // node.inputs[0].width * node.inputs[1].size
        case "weight_gradient" | "pooled_input_gradient" | "pooled_weight_gradient":
            return node.inputs[1].size * int(node.attrs["patches"].depth)
        case "product":
            return node.size * (node.inputs[0].width + 8)
        case "attention" | "attention_gradient":
            query, key, value = node.inputs[:3]
            scores = query.shape[0] * key.shape[0] * (1 if node.op == "attention" else 2.5)
            return scores * (key.width + value.width + 16 * int(node.attrs["heads"]))
        case "winograd":
            return float(node.attrs["tiling"].cost(node.inputs[0].width, node.width))
        case "winograd_weight_gradient":
            return float(node.attrs["tiling"].cost(node.inputs[0].width, node.inputs[1].width))
        case "update":
            return node.inputs[0].size * 12 * (1 + len(node.attrs["moments"]))
        case "depthwise" | "window_scatter" | "window_products" | "warp":
            return 60 * max(node.size, node.inputs[0].size)
    return 0 if node.op in _FREE else 8 * max([node.size, *(x.size for x in node.inputs if x.batched)])


def batch_cost(node: Value, rows: int) -> float:
    """The price of a node for a batch."""
    return cost(node) * (rows if node.batched or any(x.batched for x in node.inputs) else 1)


def _fewest_rows(nodes: Sequence[Value], capacity: int, trains: bool) -> int:
    """How many rows a task should have, where a row meets a weight only once at a time."""
    recurrent = max((node.inputs[1].size for node in nodes if node.op == "recurrent"), default=0)
    if recurrent:
        is_distant = 2 * recurrent > _CACHED_WEIGHTS or not trains  # The input's weight shares the cache.
        return max(min(_AMPLE_RECURRENT_ROWS if is_distant else 0, capacity // 2), _FEWEST_ROWS)
    if all(len(node.shape) == 1 for node in nodes if node.op in ("matmul", "conv2d", "winograd")):
        return _AMPLE_DENSE_ROWS if trains and capacity >= 2 * _AMPLE_DENSE_ROWS else _FEWEST_ROWS
    return 1


def _fewest_for_attention(nodes: Sequence[Value]) -> int:
    steps = max((node.shape[0] for node in nodes if node.op == "attention"), default=0)
    weights = sum(node.inputs[1].size for node in nodes if node.op == "matmul")
    return _STEPS_THAT_HIDE_WEIGHTS // steps if steps and weights > _CACHED_WEIGHTS else 1


class Division(msgspec.Struct, frozen=True):
    """A batch of up to `capacity` rows in nearly equal `tasks`, which take `tile` rows to a pass.

    If that leaves most threads idle, work that sums nothing over rows takes only `finer` rows to a task.
    """

    capacity: int
    tasks: int
    tile: int
    parallel: bool
    frames: int = 1
    finer: int = 0

    @classmethod
    def of(cls, nodes: Sequence[Value], capacity: int, threads: int = 1) -> "Division":
        """The division that suits a graph."""
        total = sum(batch_cost(node, capacity) for node in nodes)
        weights = sum(node.inputs[0].size for node in nodes if node.op == "update")
        parallel = total >= min(
            _SMALLEST_DIVIDED_STEP + weights * _COST_OF_SHARING_A_WEIGHT, _ALWAYS_DIVIDED_STEP
        )
        fewest = _fewest_rows(nodes, capacity, trains=weights > 0)
        wanted = min(max(total // _SMALLEST_TASK, 2), _MOST_ROW_TASKS, capacity // fewest) if parallel else 1
        tasks = 1 << max(int(wanted), 1).bit_length() - 1
        block = -(-capacity // tasks)
        # Further tasks of that height would only add parts to each sum, but two or four threads must get equal shares.
        tasks = min(tasks, round_up(-(-capacity // block), 4))
        widest = max(node.size for node in nodes if node.batched and node.op not in ("saved", "patch_rows"))
        # A forward pass keeps nothing for later, so more of it fits.
        numbers = _NUMBERS_IN_A_PASS * (1 if weights else 2)
        passes = -(-block // max(numbers // widest, 1, _fewest_for_attention(nodes)))
        passes = max(min(passes, block // fewest), 1)
        finer = -(-capacity // max(min(int(total // _SMALLEST_TASK), threads), 1))
        gains = parallel and finer < block and 2 * finer <= block + 1
        return cls(capacity, tasks, -(-block // passes), parallel, finer=finer if gains else 0)

    @property
    def block(self) -> int:
        """How many rows the largest task has."""
        return -(-self.capacity // self.tasks)

    def job(self, sums: bool = False) -> Job:
        """An empty job over the batch's rows, whose calls may add those up if it `sums`."""
        if self.finer and not sums:
            return replace(self.job_of(self.finer), tile=min(self.tile, self.finer))
        return replace(self.job_of(self.block), tile=self.tile, shares=self.tasks)

    def job_of(self, rows: int) -> Job:
        """An empty job that takes so many rows to a task, in one pass."""
        return Job([], range(self.capacity), rows, rows, self.capacity, over_rows=True, frames=self.frames)
