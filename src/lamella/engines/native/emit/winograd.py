"""Winograd's convolution, and the gradient of its weight: a transform, a product for each point, a transform.

Where a pass has enough tiles, it takes them through all three while they are in the cache. Otherwise the whole
batch is transformed, and each task multiplies one point of it. A convolution gets the same bits either way.
"""

import math
from collections.abc import Iterator

import numpy as np

from lamella.engines.native.emit.builder import PIECE, Builder, emitter
from lamella.engines.native.emit.finish import finish
from lamella.engines.native.emit.products import panel_arguments, transposition, width_arguments
from lamella.engines.native.layout import LINE, Panels, odd_lines, round_up
from lamella.engines.native.patches import Offsets, Pair
from lamella.engines.native.plan import (
    COUNT,
    ROWS,
    START,
    Argument,
    Buffer,
    Call,
    Job,
    Number,
    Pointer,
    Work,
    tiled,
)
from lamella.engines.native.winograd import Tiling
from lamella.graph.value import Value

# A band of an image has so many tiles that their transforms hold about this many numbers, within these bounds.
_NUMBERS_IN_A_BAND, _FEWEST_IN_A_BAND = 64 * 1024, 48
# For a transformed weight of up to so many numbers, the tiles that a pass needs to make up for fetching it.
_ENOUGH_TILES = {64 * 1024: 1, 1 << 20: 12, 1 << 22: 48}
_FEWEST_FOR_A_THREAD = 12
_MOST_BANDS = 64  # Each has to be planned.


class _Tiles:
    """Room for the transforms of `count` tiles, as (points, count, channels), and the calls to fill and empty it.

    A tile's channels are those of each of the `phases` in turn.
    """

    def __init__(
        self, plan: Builder, tiling: Tiling, count: int, channels: int, local: bool, phases: int = 1
    ) -> None:
        self.plan, self.tiling, self.channels = plan, tiling, channels
        room = (phases - 1) * channels + round_up(channels, plan.isa.lanes)  # Whole vectors are stored.
        self.row = round_up(room, plan.isa.lanes) if phases * channels < 8 * LINE else odd_lines(room)
        self.point = odd_lines(count * self.row)
        self.buffer, self.rows = Buffer(tiling.points * self.point, local=local), plan.spaced(count, self.row)
        self.own = self.buffer + (0 if local else START * (tiling.count * self.row))

    def of(self, x: Value, size: int, phases: list[Offsets], band: slice) -> list[Call]:
        return [
            Call(
                "into_tiles",
                x=self.plan[x],
                out=self.own + at * x.width,
                size=size,
                **self._layout(x, places[band]),
            )
            for at, places in enumerate(phases)
        ]

    def into(self, node: Value, group: int, places: Offsets, band: slice) -> Call:
        plan, tiling, x = self.plan, self.tiling, node.inputs[0]
        shared = self._layout(node, places[band]) | finish(plan, node)
        if plan.trains and "bias" in shared:
            read = [phase[band] for phase in tiling.read(x.shape, node.attrs["before"])]
            taps = [tiling.taps_of(phase)[:: -1 if tiling.flipped else 1] for phase in tiling.groups[group]]
            shared |= {
                "source": plan[x],
                "source_size": x.size,
                "source_places": plan.table(np.stack(read, 1)),
                "source_channels": x.width,
                "phases": len(read),
                "taps": plan.table(np.stack(taps)),
            }
        return Call("from_tiles", x=self.own, out=plan[node], size=max(tiling.yields), **shared)

    def _layout(self, image: Value, places: Offsets) -> dict[str, Argument]:
        return {
            "images": COUNT,
            "image_size": image.size,
            "channels": self.channels,
            "places": self.plan.table(places),
            "tiles": len(places),
            "square": self.tiling.is_square,
            "tile_step": self.row,
            "point_step": self.point,
        }


def _fits_a_pass(plan: Builder, tiling: Tiling, panels: Panels) -> bool:
    tiles, size = plan.division.tile * tiling.count, tiling.points * panels.size * len(tiling.groups)
    return any(size <= most and tiles >= fewest for most, fewest in _ENOUGH_TILES.items())


def _band_size(plan: Builder, tiling: Tiling, panels: Panels) -> int:
    if plan.division.tile > 1:
        return tiling.count
    most = max(_NUMBERS_IN_A_BAND // (tiling.points * (panels.rows + panels.columns)), _FEWEST_IN_A_BAND)
    return -(-tiling.count // min(max(round(tiling.count / most), 1), _MOST_BANDS))


def _bands(tiling: Tiling, size: int) -> Iterator[tuple[slice, Number]]:
    """Each band of an image's tiles, and how many of those a pass has."""
    for first in range(0, tiling.count, size):
        yield slice(first, first + size), COUNT * min(size, tiling.count - first)


def _weight_layout(
    plan: Builder, tiling: Tiling, taps: Offsets, spacing: int, point: int
) -> dict[str, Argument]:
    """A panel of a weight as an image of one tile, whose pixels are the `taps` of one phase."""
    return {
        "places": plan.table(np.where(taps < 0, -1, taps * spacing)),
        "tiles": 1,
        "square": tiling.is_square,
        "size": max(tiling.taps),
        "point_step": point,
    }


def _by_phase(
    plan: Builder, tiling: Tiling, stored: Panels, panels: Panels
) -> Iterator[tuple[int, dict[str, Argument]]]:
    """Where each phase's rows begin in one of the transformed `panels`, and where its taps lie in a `stored` one."""
    spacing = panels.stride // len(tiling.phases)
    images = {"images": panels.count, "image_size": stored.stride, "tile_step": panels.stride}
    for at, phase in enumerate(tiling.phases):
        layout = _weight_layout(plan, tiling, tiling.taps_of(phase), spacing, odd_lines(panels.size))
        yield at * spacing, images | layout


def _transformed_weight(plan: Builder, node: Value, panels: Panels) -> Buffer:
    """One matrix in `panels` for each point."""
    weight, tiling = node.inputs[1], node.attrs["tiling"]
    name = weight.attrs["name"]

    def jobs(out: Buffer) -> list[Job]:
        def calls(first: Number, size: int) -> list[Call]:
            return [
                Call("into_tiles", x=plan[weight] + first, out=out + start + first, channels=size, **layout)
                for start, layout in _by_phase(plan, tiling, plan.store.panels[name], panels)
            ]

        return tiled(panels.stride // len(tiling.phases), PIECE // 4, calls)

    return plan.prepared(
        (name, "winograd", tiling.stride, tiling.taps), tiling.points * odd_lines(panels.size), jobs
    )


def _turned_weight(plan: Builder, node: Value, panels: Panels, phases: list[Pair]) -> Buffer:
    """The same for some phases of an input's gradient, whose weight is transposed and turned round."""
    weight, tiling = node.inputs[1], node.attrs["tiling"]
    name, point, spacing = weight.attrs["name"], odd_lines(panels.size), panels.stride // len(phases)
    taps = Buffer(math.prod(tiling.taps) * spacing, local=True)

    def turned(phase: Pair, first: Number, rows: int, out: Pointer) -> list[Call]:
        wanted, stored = tiling.taps_of(phase)[::-1], plan.store.panels[name]
        layout = _weight_layout(
            plan, tiling, np.where(wanted < 0, -1, np.arange(len(wanted))), spacing, point
        )
        turning = [
            transposition(
                plan[weight], stored, first + tap * panels.columns, rows, taps + at * spacing, panels.width
            )
            for at, tap in enumerate(wanted.tolist())
            if tap >= 0
        ]
        return [*turning, Call("into_tiles", x=taps, out=out, images=1, channels=spacing, **layout)]

    def jobs(out: Buffer) -> list[Job]:
        def calls(first: Number, rows: int) -> list[Call]:
            target = out + first * panels.rows
            return [
                call
                for at, phase in enumerate(phases)
                for call in turned(phase, first, rows, target + at * spacing)
            ]

        return tiled(panels.columns, panels.width, calls)

    return plan.prepared((name, "turned", tiling.stride, tiling.taps, phases[0]), tiling.points * point, jobs)


@emitter("winograd")
def _convolution(plan: Builder, node: Value) -> None:
    (x, weight), tiling, division = node.inputs[:2], node.attrs["tiling"], plan.division
    read, written = tiling.read(x.shape, node.attrs["before"]), tiling.written(node.shape)
    if tiling.flipped:
        panels = Panels.of((len(read) * x.width, node.width), plan.isa)
        rights = [_turned_weight(plan, node, panels, group) for group in tiling.groups]
    else:
        panels = Panels(len(read) * x.width, node.width, plan.store.panels[weight.attrs["name"]].width)
        rights = [_transformed_weight(plan, node, panels)]
    shared_out = plan.bands(tiling.count // _FEWEST_FOR_A_THREAD)
    in_a_pass = _fits_a_pass(plan, tiling, panels) and 2 * shared_out > plan.bands(tiling.points)
    band_size = (
        min(_band_size(plan, tiling, panels), -(-tiling.count // shared_out)) if in_a_pass else tiling.count
    )
    count = band_size * (division.tile if in_a_pass else division.capacity)
    given = _Tiles(plan, tiling, count, x.width, in_a_pass, len(read))
    results = [_Tiles(plan, tiling, count, node.width, in_a_pass) for _ in written]
    plan.result(node)

    def product(phase: int, first: Number, points: int, tiles: Number) -> Call:
        made, point = results[phase], odd_lines(panels.size)
        return Call(
            "matmul",
            a=given.buffer + first * given.point,
            a_rows=given.rows,
            a_steps=plan.spaced(panels.rows),
            b=rights[phase] + first * point,
            c=made.buffer + first * made.point,
            c_rows=made.rows,
            c_panel=panels.width,
            m=tiles,
            n=round_up(node.width, plan.isa.lanes // 2),
            k=panels.rows,
            more=points - 1,
            a_next=given.point,
            b_next=point,
            c_next=made.point,
            **panel_arguments(panels),
        )

    def whole(band: slice, tiles: Number) -> list[Call]:
        calls = given.of(x, max(tiling.span), read, band)
        for phase, places in enumerate(written):
            calls += [product(phase, 0, tiling.points, tiles), results[phase].into(node, phase, places, band)]
        return calls

    def at_point(first: Number, _: int) -> list[Call]:
        return [product(phase, first, 1, ROWS * tiling.count) for phase in range(len(written))]

    if in_a_pass:
        bands = [whole(band, tiles) for band, tiles in _bands(tiling, band_size)]
        plan.add_bands(node, bands if shared_out > 1 else [[call for band in bands for call in band]])
        return
    plan.add_work(Work("rows", given.of(x, max(tiling.span), read, slice(None)), cost=8 * given.buffer.size))
    plan.split(tiled(tiling.points, 1, at_point, tiling.points))
    ends = [results[phase].into(node, phase, places, slice(None)) for phase, places in enumerate(written)]
    plan.add_work(Work("rows", ends, cost=8 * len(results) * results[0].buffer.size))


@emitter("winograd_weight_gradient")
def _weight_gradient(plan: Builder, node: Value) -> None:
    (x, g), tiling, division = node.inputs, node.attrs["tiling"], plan.division
    stored = node.attrs["panels"]
    read = tiling.read(x.shape, node.attrs["before"])
    panels = Panels(len(read) * x.width, g.width, stored.width)
    # Each pass transforms its own sum, and adds that to its task's part. That pays where the task's tiles are larger.
    outweigh = division.block * tiling.count * (panels.rows + panels.columns) >= panels.size
    in_a_pass = _fits_a_pass(plan, tiling, panels) and outweigh
    band_size = _band_size(plan, tiling, panels) if in_a_pass else tiling.count
    count = band_size * (division.tile if in_a_pass else division.capacity)
    given = _Tiles(plan, tiling, count, x.width, in_a_pass, len(read))
    pulled = _Tiles(plan, tiling, count, g.width, in_a_pass)
    point, spacing = odd_lines(panels.size), x.width * panels.width
    sums = Buffer(tiling.points * point, local=in_a_pass)

    def transforms(band: slice) -> list[Call]:
        return [
            *given.of(x, max(tiling.span), read, band),
            *pulled.of(g, max(tiling.yields), tiling.written(g.shape), band),
        ]

    def product(first: Number, points: int, tiles: Number, mode: str) -> Call:
        return Call(
            "matmul",
            a=given.buffer + first * given.point,
            a_rows=plan.spaced(panels.rows),
            a_steps=given.rows,
            b=pulled.buffer + first * pulled.point,
            b_step=pulled.row,
            b_panel=panels.width,
            c=sums + first * point,
            c_rows=plan.spaced(panels.rows, panels.width),
            c_panel=panels.stride,
            m=panels.rows,
            n=g.width,
            k=tiles,
            mode=mode,
            zero_padding=True,
            more=points - 1,
            a_next=given.point,
            b_next=pulled.point,
            c_next=point,
            **width_arguments(panels.width),
        )

    def back(out: Pointer, first: Number, size: int, add: Number = 0) -> list[Call]:
        return [
            Call("from_tiles", x=sums + start + first, out=out + first, channels=size, add=add, **layout)
            for start, layout in _by_phase(plan, tiling, stored, panels)
        ]

    if in_a_pass:
        parts, calls = plan.new_parts(node.size), []
        for band, tiles in _bands(tiling, band_size):
            calls += [
                *transforms(band),
                product(0, tiling.points, tiles, "resume" if band.start else "write"),
            ]
        plan.parts[node] = parts
        plan.add(node, *calls, *back(parts.own, 0, spacing, parts.add))
        return
    out = plan.result(node)
    plan.add_work(Work("rows", transforms(slice(None)), cost=8 * (given.buffer.size + pulled.buffer.size)))
    plan.split(
        tiled(
            tiling.points,
            1,
            lambda first, _: [product(first, 1, ROWS * tiling.count, "write")],
            tiling.points,
        )
    )
    jobs = tiled(spacing, PIECE // 4, lambda first, size: back(out, first, size))
    plan.add_work(Work("split", jobs=jobs, cost=8 * sums.size))
