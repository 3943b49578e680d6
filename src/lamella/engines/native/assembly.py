"""Turning stages into the flat records that native/runner.h describes."""

import re
import struct
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native import _core
from lamella.engines.native.division import SMALLEST_THREADED_STAGE, Division
from lamella.engines.native.eviction import with_evictions
from lamella.engines.native.layout import LINE, allocate, round_up
from lamella.engines.native.machine import InstructionSet, Parameter
from lamella.engines.native.memory import Memory, lay_out
from lamella.engines.native.plan import (
    PASSED,
    START,
    TASK,
    Amount,
    Argument,
    Buffer,
    Call,
    Job,
    Number,
    Place,
)
from lamella.engines.native.schedule import Stage
from lamella.engines.native.store import Prepared
from lamella.errors import SpecError
from lamella.resources import memory_size

_VARIABLES = re.findall(r"\w+", _core.variables)
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Slot(NamedTuple):
    """An array that a run is given: `size` numbers for each row of the data, or for each step."""

    size: int
    written: bool = False
    per_step: bool = False


def slot_variables(slot: int) -> tuple[Amount, Amount, Amount]:
    """An array's address, the bytes from one row to the next, and the bytes of one number."""
    first = len(_VARIABLES) + 3 * slot
    return Amount({str(first): 1}), Amount({str(first + 1): 1}), Amount({str(first + 2): 1})


class Executable:
    """A plan that is ready to run, with the arrays that it points into. Each concurrent run gets its own arena."""

    def __init__(self, program: _core.Program, keep: object, prepared: Sequence[Prepared] = ()) -> None:
        self.program, self._keep, self.prepared = program, keep, prepared
        self._idle: list[NDArray[Any]] = []

    def run(
        self, arrays: list[NDArray[Any]], rows: int, steps: int, position: int, epoch: int, step: int
    ) -> int:
        """Take up to `steps` steps over `rows` rows of data, and return how many were taken."""
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = allocate(self.program.arena_bytes // 4)
        done = self.program.run(arena, arrays, rows, steps, position, epoch, step)
        self._idle.append(arena)
        return done


def assemble(
    stages: list[Stage], slots: Sequence[Slot], division: Division, isa: InstructionSet, threads: int
) -> _core.Program:
    """The program for some stages. A written slot with a row for each step takes the scores."""
    memory = lay_out(stages, division)
    header = round_up(2 * (len(_VARIABLES) + 3 * len(slots)), LINE) + LINE
    writer = _Writer(isa, memory, header)
    scores = next((at for at, slot in enumerate(slots) if slot.written and slot.per_step), -1)
    if scores >= 0 and threads > 1 and division.parallel and isa.takes_lines_slowly:
        stages = list(with_evictions(stages, memory, division.capacity))
    for stage in stages:
        writer.add_stage(stage, threaded=division.parallel and stage.cost >= SMALLEST_THREADED_STAGE)
    records = (*writer.records(), array("q", [field for slot in slots for field in slot]).tobytes())
    space = (4 * (header + memory.arena_size), 4 * (memory.scratch_size + 5 * LINE))
    threads = threads if writer.is_threaded else 1
    sums = any(call.adds_up_rows for stage in stages for job in stage.jobs for call in job.calls)
    shrinks = threads > 1 and scores < 0 and not sums
    program = _core.Program(*records, division.capacity, division.tasks, threads, *space, shrinks, scores)
    check_memory(program.arena_bytes, division.capacity)
    return program


def check_memory(needed: int, rows: int) -> None:
    """Refuse a step that cannot fit, before the system ends the process for trying."""
    if needed > (available := memory_size()):
        raise SpecError(
            f"A batch of {rows:,} rows needs {needed / 1e9:,.1f} GB of working memory, and this computer has "
            f"{available / 1e9:,.1f} GB. Lower the batch size, or make the network smaller."
        )


class _Writer:
    def __init__(self, isa: InstructionSet, memory: Memory, header: int) -> None:
        self.isa, self.memory, self.header = isa, memory, header
        self.patches, self.calls, self.tasks, self.stages = (array("q") for _ in range(4))
        self.is_threaded = False

    def records(self) -> tuple[bytes, bytes, bytes, bytes]:
        return self.patches.tobytes(), self.calls.tobytes(), self.tasks.tobytes(), self.stages.tobytes()

    def add_stage(self, stage: Stage, threaded: bool) -> None:
        tasks = []
        for job in stage.jobs:
            first_call = len(self.calls) // (3 + _core.max_words)
            for call in job.calls:
                self._add_call(call, job)
            for number, items in enumerate(job.tasks):
                start, stop = items.start, items.stop
                record = (
                    first_call,
                    len(job.calls),
                    number,
                    start,
                    stop,
                    job.tile,
                    job.over_rows * job.frames,
                )
                tasks.append(((2 * job.offset + start + stop) / job.span, record))
        threaded = threaded and len(tasks) > 1
        self.is_threaded |= threaded and not stage.evicts
        self.stages.extend((len(self.tasks) // 7, len(tasks), threaded, stage.evicts))
        for _, record in sorted(tasks):
            self.tasks.extend(record)

    def _add_call(self, call: Call, job: Job) -> None:
        kernel = self.isa.kernels[call.kernel]
        assert call.arguments.keys() <= kernel.parameters.keys(), call.kernel
        words, first_patch = [0] * _core.max_words, len(self.patches) // 3
        for position, parameter in enumerate(kernel.parameters.values()):
            word = self._word(call.arguments.get(parameter.name), parameter, job)
            if isinstance(word, Amount):
                for name, multiple in word.terms.items():
                    factor = multiple * job.frames if name == "rows" else multiple
                    self.patches.extend(
                        (position, int(name) if name.isdigit() else _VARIABLES.index(name), factor)
                    )
                word = word.constant
            words[position] = word
        patches = len(self.patches) // 3 - first_patch
        self.calls.extend((kernel.address, first_patch, patches, *words))

    def _word(self, argument: Argument, parameter: Parameter, job: Job) -> Number:
        if isinstance(argument, Buffer):
            return self._address(argument, job)
        if isinstance(argument, Place):
            return self._address(argument.buffer, job) + argument.offset * 4
        if isinstance(argument, str):
            return self.isa.enumerations[parameter.type].index(argument)
        if isinstance(argument, Amount) or argument is None:
            return argument or 0
        if parameter.type == "float":
            bounded = max(min(argument, _LARGEST_FLOAT), -_LARGEST_FLOAT)
            return int(struct.unpack("I", struct.pack("f", bounded))[0])
        return int(argument)

    def _address(self, buffer: Buffer, job: Job) -> Number:
        if buffer.address is not None:
            return buffer.address
        if buffer in self.memory.scratch.get(job, ()):
            return Amount({"scratch": 1}, 4 * self.memory.scratch[job][buffer])
        arena = Amount({"arena": 1}, 4 * self.header)
        if buffer in self.memory.room:
            room = self.memory.shared_size + TASK * self.memory.room_size
            return arena + 4 * (room + self.memory.room[buffer] + PASSED * buffer.size)
        address = arena + 4 * self.memory.shared[buffer]
        return (
            address + START * (4 * buffer.size // job.frames) if buffer.batched and job.over_rows else address
        )
