from typing import Any

from numpy.typing import NDArray

class KernelTable:
    lanes: int
    widest_tile: int
    widest_group: int
    widest_of_both: int
    def kernels(self) -> list[tuple[str, str, int]]: ...
    def magnitude(self, array: NDArray[Any], threads: int = 1, /) -> float: ...
    def multiply_adds(self, rounds: int, /) -> float: ...

class Program:
    arena_bytes: int
    def __init__(
        self,
        patches: bytes,
        calls: bytes,
        tasks: bytes,
        stages: bytes,
        slots: bytes,
        batch_size: int,
        full_tasks: int,
        threads: int,
        scratch_offset: int,
        scratch_bytes: int,
        shrinks: bool,
        score_slot: int,
        /,
    ) -> None: ...
    def run(
        self,
        arena: NDArray[Any],
        arrays: list[NDArray[Any]],
        rows: int,
        steps: int,
        position: int,
        epoch: int,
        step: int,
        /,
    ) -> int: ...

tables: dict[str, KernelTable]
has_bfloat16: bool
has_free_adders: bool
takes_lines_slowly: bool
variables: str
max_threads: int
max_words: int
