// Products with an encoded table. Each of its columns has become a run of inputs: the number itself, ramps
// that rise away from a middle, or one-hot codes. A row of the table is listed as `slots` entries, each a row
// of the weight and a factor for it.
//
// Only the ramps from the middle to a value are not 0, and all but the last of those are at their top. So the
// weight's rows are first summed outward, and a run of ramps is two entries that interpolate between two
// sums. inner: for each row of the weight, the one before it on the way out from the middle, or -1.
#pragma once

#include "matmul.h"
#include "sparse.h"

namespace {

CHOICES(Run, numbers, ramps, codes);

// Run r reads column columns[r] of x, and has the weight's rows from starts[r] to before starts[r + 1]. Each
// of those takes the values past its edge. The other tables have one number for each row of the weight too.
KERNEL(list_entries, Run kind, const float* x, Int x_row, Int rows, const Offset* columns,
       const Offset* starts, Int runs, const float* edges, const float* feet, const float* scales,
       const float* heights, const Offset* inner, Entry* entries, Int slots) {
    with_constant<0, last_Run>(Int(kind), [=]<int Kind>() {
        for (Int run = 0; run < runs; ++run) {
            const Offset start = starts[run], end = starts[run + 1];
            Entry* entry = entries + (Run(Kind) == Run::ramps ? 2 * run : run);
            for (Int row = 0; row < rows; ++row, entry += slots) {
                const float value = x[row * x_row + columns[run]];
                Offset at = start;
                for (Int i = start + 1; Run(Kind) != Run::numbers && i < end; i += lanes)
                    at += __builtin_popcount(nonzero_lanes(first(Vec(load(edges + i) < value), end - i)));
                if (Run(Kind) != Run::ramps) {
                    *entry = {at, Run(Kind) == Run::numbers ? value : float(value == feet[at])};
                    continue;
                }
                const float height = heights[at];
                const float share = clamp(splat((value - feet[at]) * scales[at]), 0, height)[0];
                entry[0] = {at, share};
                entry[1] = {most(inner[at], start), float(inner[at] >= 0) * (height - share)};
            }
        }
    });
}

// w, out: one panel, (rows, width). order: the rows, each just after its inner one.
// gains: a factor for each of the first `gated` rows.
KERNEL(sum_outward, const float* w, const float* gains, Int gated, const Offset* order, const Offset* inner,
       Int rows, Int width, float* out) {
    with_constant<1, widest_tile>(width / lanes, [=]<int Vectors>() {
        Vec sums[Vectors]{};
        for (Int i = 0; i < rows; ++i) {
            const Int row = order[i];
            const Vec gain = splat(row < gated ? gains[row] : 1);
            const Ints joined = Ints{} + inner[row] >= 0;
            UNROLLED(v, Vectors) {
                const Int at = row * width + v * lanes;
                store(out + at, sums[v] = multiply_add(gain, load(w + at), Vec(Ints(sums[v]) & joined)));
            }
        }
    });
}

// C (m, n) = base + each row's entries times B, which lies in panels.
// base: rows that lie `base_row` apart, or nothing. It may be C.
KERNEL(entry_matmul, const Entry* entries, Int slots, const float* b, Int b_panel, Int width,
       const float* base, Int base_row, float* c, Int m, Int n) {
    for (Int column = 0; column < n; column += width, b += b_panel) {
        const Int columns = least(width, n - column);
        with_constant<1, widest_tile>((columns + lanes - 1) / lanes, [=]<int Vectors>() {
            constexpr int chains = Vectors > 2 ? 2 : 4;  // so that no sum waits for the one before
            for (Int row = 0; row < m; ++row) {
                Vec sums[chains][Vectors]{};
                const auto add = [&](Vec(&to)[Vectors], const Entry& entry) {
                    const float* from = b + entry.at * width;
                    UNROLLED(v, Vectors)
                        to[v] = multiply_add(splat(entry.value), load(from + v * lanes), to[v]);
                };
                const Entry *entry = entries + row * slots, *end = entry + slots;
                for (; end - entry >= chains; entry += chains)
                    UNROLLED(j, chains) add(sums[j], entry[j]);
                for (; entry != end; ++entry) add(sums[0], *entry);
                UNROLLED(v, Vectors) {
                    Vec sum = base ? load(base + row * base_row + column + v * lanes) : Vec{};
                    UNROLLED(j, chains) sum += sums[j][v];
                    store(c + row * n + column + v * lanes, sum, columns - v * lanes);
                }
            }
        });
    }
}

// The gradient of B's `height` rows from `top` on, which the first `count` entries of each row meet.
// g: (m, n). out: all of B's panels.
KERNEL(entry_gradient, const Entry* entries, Int slots, Int count, const float* g, Int m, Int n, float* out,
       Int out_panel, Int width, Int top, Int height) {
    for (Int column = 0; column < n; column += width, out += out_panel) {
        for (Int i = top * width; i < (top + height) * width; i += lanes) store(out + i, Vec{});
        const Int columns = least(width, n - column);
        with_constant<1, widest_tile>((columns + lanes - 1) / lanes, [=]<int Vectors>() {
            for (Int row = 0; row < m; ++row) {
                Vec own[Vectors];
                UNROLLED(v, Vectors)
                    own[v] = first(load(g + row * n + column + v * lanes), columns - v * lanes);
                for (const Entry *entry = entries + row * slots, *end = entry + count; entry != end;
                     ++entry) {
                    float* to = out + entry->at * width;
                    const Vec value = splat(entry->value);
                    UNROLLED(v, Vectors)
                        store(to + v * lanes, multiply_add(value, own[v], load(to + v * lanes)));
                }
            }
        });
    }
}

// The gradient of `sum_outward` for some whole runs of its `order`, in place and over all the panels.
KERNEL(sum_inward, float* gradient, const float* w, const float* gains, Int gated, float* gains_gradient,
       const Offset* order, const Offset* inner, Int rows, Int panels, Int panel, Int width) {
    with_constant<1, widest_tile>(width / lanes, [=]<int Vectors>() {
        for (Int origin = 0; origin < panels * panel; origin += panel) {
            Vec carried[Vectors]{};
            for (Int i = rows - 1; i >= 0; --i) {
                const Int row = order[i];
                const Vec gain = splat(row < gated ? gains[row] : 1);
                const Ints joined = Ints{} + inner[row] >= 0;
                Vec products{};
                UNROLLED(v, Vectors) {
                    const Int at = origin + row * width + v * lanes;
                    const Vec sum = load(gradient + at) + carried[v];
                    store(gradient + at, sum * gain);
                    products = multiply_add(sum, load(w + at), products);
                    carried[v] = Vec(Ints(sum) & joined);
                }
                if (row < gated)
                    gains_gradient[row] = (origin ? gains_gradient[row] : 0) + total(products)[0];
            }
        }
    });
}

}  // namespace
