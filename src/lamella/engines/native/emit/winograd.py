"""Winograd's convolution, and the gradient of its weight: a transform, a product for each point, a transform.

Where a pass has enough tiles, it takes them through all three while they are in the cache. Otherwise the whole
batch is transformed, and each task multiplies one point of it. A convolution gets the same bits either way.
"""

from collections.abc import Iterator

import numpy as np

from lamella.engines.native.emit.builder import PIECE, Builder, emitter
from lamella.engines.native.emit.finish import finish
from lamella.engines.native.emit.products import panel_arguments, transposition, width_arguments
from lamella.engines.native.layout import LINE, Panels, odd_lines, round_up
from lamella.engines.native.patches import Offsets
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
    """Room for the transforms of `count` tiles, as (points, count, channels), and the calls to fill and empty it."""

    def __init__(self, plan: Builder, tiling: Tiling, count: int, channels: int, local: bool) -> None:
        self.plan, self.tiling, self.channels = plan, tiling, channels
        self.row = round_up(channels, plan.isa.lanes) if channels < 8 * LINE else odd_lines(channels)
        self.point = odd_lines(count * self.row)
        self.buffer, self.rows = Buffer(tiling.points * self.point, local=local), plan.spaced(count, self.row)
        self.own = self.buffer + (0 if local else START * (tiling.count * self.row))

    def of(self, x: Value, size: tuple[int, int], before: tuple[int, int], band: slice) -> Call:
        places = self.tiling.places(x.shape, size, before)[band]
        return Call("into_tiles", x=self.plan[x], out=self.own, size=size[0], **self._layout(x, places))

    def into(self, node: Value, band: slice) -> Call:
        places = self.tiling.places(node.shape, self.tiling.yields)[band]
        shared = self._layout(node, places) | finish(self.plan, node)
        if self.plan.trains and "bias" in shared:
            x = node.inputs[0]
            read = self.plan.table(self.tiling.places(x.shape, self.tiling.span, node.attrs["before"])[band])
            shared |= {
                "source": self.plan[x],
                "source_size": x.size,
                "source_places": read,
                "source_channels": x.width,
            }
        return Call("from_tiles", x=self.own, out=self.plan[node], size=self.tiling.yields[0], **shared)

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
    tiles, size = plan.division.tile * tiling.count, tiling.points * panels.size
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
    plan: Builder, tiling: Tiling, spacing: int, point: int, order: int = 1
) -> dict[str, Argument]:
    """A panel of a weight as an image of one tile, whose pixels are the taps."""
    places = plan.table(np.arange(tiling.taps[0] * tiling.taps[1])[::order] * spacing)
    return {
        "places": places,
        "tiles": 1,
        "square": tiling.is_square,
        "size": tiling.taps[0],
        "point_step": point,
    }


def _transformed_weight(plan: Builder, node: Value, panels: Panels) -> Buffer:
    """One matrix in `panels` for each point. For an input's gradient, the weight is transposed and turned round."""
    weight, tiling, flipped = node.inputs[1], node.attrs["tiling"], node.attrs["flipped"]
    name, point = weight.attrs["name"], odd_lines(panels.size)
    stored, area = plan.store.panels[name], weight.shape[0] * weight.shape[1]
    layout = _weight_layout(plan, tiling, panels.stride, point, -1 if flipped else 1)

    def as_stored(out: Buffer) -> list[Job]:
        def calls(first: Number, size: int) -> list[Call]:
            images = {"images": panels.count, "image_size": stored.stride, "tile_step": panels.stride}
            return [
                Call("into_tiles", x=plan[weight] + first, out=out + first, channels=size, **images, **layout)
            ]

        return tiled(panels.stride, PIECE // 4, calls)

    def turned(out: Buffer) -> list[Job]:
        taps = Buffer(area * panels.stride, local=True)

        def calls(first: Number, rows: int) -> list[Call]:
            turning = [
                transposition(
                    plan[weight],
                    stored,
                    first + tap * panels.columns,
                    rows,
                    taps + tap * panels.stride,
                    panels.width,
                )
                for tap in range(area)
            ]
            target = out + first * panels.rows
            return [
                *turning,
                Call("into_tiles", x=taps, out=target, images=1, channels=panels.stride, **layout),
            ]

        return tiled(panels.columns, panels.width, calls)

    return plan.prepared((name, "winograd", flipped), tiling.points * point, turned if flipped else as_stored)


@emitter("winograd")
def _convolution(plan: Builder, node: Value) -> None:
    (x, weight), tiling, division = node.inputs[:2], node.attrs["tiling"], plan.division
    panels = Panels(x.width, node.width, plan.store.panels[weight.attrs["name"]].width)
    if node.attrs["flipped"]:
        panels = Panels.of((x.width, node.width), plan.isa)
    right, point = _transformed_weight(plan, node, panels), odd_lines(panels.size)
    shared_out = plan.bands(tiling.count // _FEWEST_FOR_A_THREAD)
    in_a_pass = _fits_a_pass(plan, tiling, panels) and 2 * shared_out > plan.bands(tiling.points)
    band_size = (
        min(_band_size(plan, tiling, panels), -(-tiling.count // shared_out)) if in_a_pass else tiling.count
    )
    count = band_size * (division.tile if in_a_pass else division.capacity)
    given, made = (_Tiles(plan, tiling, count, value.width, in_a_pass) for value in (x, node))
    plan.result(node)

    def product(first: Number, points: int, tiles: Number) -> Call:
        return Call(
            "matmul",
            a=given.buffer + first * given.point,
            a_rows=given.rows,
            a_steps=plan.spaced(x.width),
            b=right + first * point,
            c=made.buffer + first * made.point,
            c_rows=made.rows,
            c_panel=panels.width,
            m=tiles,
            n=round_up(node.width, plan.isa.lanes),
            k=x.width,
            more=points - 1,
            a_next=given.point,
            b_next=point,
            c_next=made.point,
            **panel_arguments(panels),
        )

    calls = [
        call
        for band, tiles in _bands(tiling, band_size)
        for call in (
            given.of(x, tiling.span, node.attrs["before"], band),
            product(0, tiling.points, tiles),
            made.into(node, band),
        )
    ]
    if in_a_pass:
        plan.add_bands(
            node, [calls[at : at + 3] for at in range(0, len(calls), 3)] if shared_out > 1 else [calls]
        )
        return
    plan.add_work(Work("rows", calls[:1], cost=8 * given.buffer.size))
    plan.split(
        tiled(tiling.points, 1, lambda first, _: [product(first, 1, ROWS * tiling.count)], tiling.points)
    )
    plan.add_work(Work("rows", calls[2:], cost=8 * made.buffer.size))


@emitter("winograd_weight_gradient")
def _weight_gradient(plan: Builder, node: Value) -> None:
    (x, g), tiling, division = node.inputs, node.attrs["tiling"], plan.division
    stored = node.attrs["panels"]
    panels = Panels(x.width, g.width, stored.width)
    # Each pass transforms its own sum, and adds that to its task's part.
    in_a_pass = _fits_a_pass(plan, tiling, panels) and division.block * tiling.count >= x.width
    band_size = _band_size(plan, tiling, panels) if in_a_pass else tiling.count
    count = band_size * (division.tile if in_a_pass else division.capacity)
    given, pulled = (_Tiles(plan, tiling, count, value.width, in_a_pass) for value in (x, g))
    point = odd_lines(panels.size)
    sums = Buffer(tiling.points * point, local=in_a_pass)

    def transforms(band: slice) -> list[Call]:
        return [
            given.of(x, tiling.span, node.attrs["before"], band),
            pulled.of(g, tiling.yields, (0, 0), band),
        ]

    def product(first: Number, points: int, tiles: Number, mode: str) -> Call:
        return Call(
            "matmul",
            a=given.buffer + first * given.point,
            a_rows=plan.spaced(x.width),
            a_steps=given.rows,
            b=pulled.buffer + first * pulled.point,
            b_step=pulled.row,
            b_panel=panels.width,
            c=sums + first * point,
            c_rows=plan.spaced(x.width, panels.width),
            c_panel=panels.stride,
            m=x.width,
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

    def back(out: Pointer, first: Number, size: int, add: Number = 0) -> Call:
        images = {"images": panels.count, "image_size": stored.stride, "tile_step": panels.stride}
        layout = _weight_layout(plan, tiling, panels.stride, point)
        return Call("from_tiles", x=sums + first, out=out + first, channels=size, add=add, **images, **layout)

    if in_a_pass:
        parts, calls = plan.new_parts(node.size), []
        for band, tiles in _bands(tiling, band_size):
            calls += [
                *transforms(band),
                product(0, tiling.points, tiles, "resume" if band.start else "write"),
            ]
        plan.parts[node] = parts
        plan.add(node, *calls, back(parts.own, 0, panels.stride, parts.add))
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
    jobs = tiled(panels.stride, PIECE // 4, lambda first, size: [back(out, first, size)])
    plan.add_work(Work("split", jobs=jobs, cost=8 * sums.size))
