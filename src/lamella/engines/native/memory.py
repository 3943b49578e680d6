"""Laying buffers out in one arena, and in each thread's scratch space, reusing room once it is free."""

import bisect
from collections.abc import Mapping

import msgspec

from lamella.engines.native.division import Division
from lamella.engines.native.layout import LINE, round_up
from lamella.engines.native.plan import Buffer, Job
from lamella.engines.native.schedule import Stage


class Memory(msgspec.Struct, frozen=True):
    """Offsets and sizes, in four-byte items. Each job uses the scratch space in its own way.

    The arena holds what several tasks share, and then a room for each task over rows. Rows that only their own
    task ever touches lie there, so that reusing their place takes no cache line from another core.
    """

    shared: dict[Buffer, int]
    shared_size: int
    room: dict[Buffer, int]
    room_size: int
    arena_size: int
    scratch: dict[Job, dict[Buffer, int]]
    scratch_size: int


def lay_out(stages: list[Stage], division: Division) -> Memory:
    """Give every buffer without an address a place."""
    lives: dict[Buffer, tuple[int, int]] = {}
    within: dict[Job, dict[Buffer, tuple[int, int]]] = {}
    users: dict[Buffer, set[Job]] = {}
    for time, stage in enumerate(stages):
        for job in stage.jobs:
            within[job] = {}
            for moment, call in enumerate(job.calls):
                for _, buffer in call.buffers():
                    if buffer.address is None:
                        lives[buffer] = lives.get(buffer, (time,))[0], time
                        within[job][buffer] = within[job].get(buffer, (moment,))[0], moment
                        users.setdefault(buffer, set()).add(job)
    scratch, scratch_size = {}, 0
    for job, moments in within.items():
        private = {
            buffer: life
            for buffer, life in moments.items()
            if buffer.local or (buffer.batched and job.over_rows and len(users[buffer]) == 1)
        }
        scratch[job], size = _first_fit(private, job.tile)
        scratch_size = max(scratch_size, size)
        for buffer in private:
            lives.pop(buffer, None)
    rows = division.job()
    tasks = len(rows.tasks)
    alike = {job for job in within if _is_cut_like(job, rows)}
    own = {
        buffer: lives.pop(buffer)
        for buffer in list(lives)
        if buffer.batched and tasks > 1 and users[buffer] <= alike
    }
    for buffer in lives:  # In the arena a buffer goes by examples, whichever jobs share it.
        buffer.size, buffer.frames = buffer.size * buffer.frames, 1
    shared, shared_size = _first_fit(lives, division.capacity)
    room, room_size = _first_fit(own, rows.block)
    arena_size = shared_size + room_size * tasks
    return Memory(shared, shared_size, room, room_size, arena_size, scratch, scratch_size)


def _is_cut_like(job: Job, rows: Job) -> bool:
    return job.over_rows and (job.tasks, job.span, job.frames) == (rows.tasks, rows.span, 1)


def _first_fit(lives: Mapping[Buffer, tuple[int, int]], rows: int) -> tuple[dict[Buffer, int], int]:
    """Offsets such that buffers that are alive together never overlap. `lives` is in order of birth."""
    offsets: dict[Buffer, int] = {}
    alive: list[tuple[int, int, int]] = []
    total = 0
    for buffer, (birth, death) in lives.items():
        size = round_up(buffer.size_for(rows), LINE) + LINE
        alive = [taken for taken in alive if taken[2] >= birth]
        offset = 0
        for start, stop, _ in alive:
            if start - offset >= size:
                break
            offset = stop
        bisect.insort(alive, (offset, offset + size, death))
        offsets[buffer], total = offset, max(total, offset + size)
    return offsets, total
