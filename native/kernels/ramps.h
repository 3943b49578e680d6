// A product with ramps. Each column of a table has a run of them, which rise away from its middle, so that
// only those from the middle to the column's value are not 0, and all but the last of those are 1. A run then
// adds one row of running sums of the weight, and a share of one more row.
#pragma once

#include "matmul.h"

namespace {

// For each of (rows, runs): which ramp the value lies on, and how far up. Run r reads column sources[r] of x,
// and has the ramps from starts[r] to before starts[r + 1]. Each covers the values past its edge.
KERNEL(place_on_ramps, const float* x, Int x_row, const Offset* sources, const Offset* starts,
       const float* edges, const float* feet, const float* scales, Int rows, Int runs, Offset* ramps,
       float* shares) {
    for (Int row = 0; row < rows; ++row, x += x_row) {
        for (Int run = 0; run < runs; ++run) {
            const float value = x[sources[run]];
            Int at = starts[run];
            for (Int left = starts[run + 1] - at; left > 1; left -= left / 2) {
                at += (edges[at + left / 2] < value) * (left / 2);  // A branch could not be foreseen.
            }
            const float share = (value - feet[at]) * scales[at];
            *ramps++ = Offset(at - starts[run]);
            *shares++ = share < 0 ? 0 : share > 1 ? 1 : share;
        }
    }
}

// C (m, n) = base + A (m, k) times the first k rows of B + the ramps times the rows that follow those.
// middles: how many ramps of each run lie below its middle.
// base: rows that lie `base_row` apart, or nothing. sums: room for (m, width). passed: for (longest run,
// width).
KERNEL(ramp_matmul, const float* a, Int k, const Offset* ramps, const float* shares, const Offset* starts,
       const Offset* middles, Int runs, const float* b, Int b_panel, Int width, const float* base,
       Int base_row, float* c, Int m, Int n, float* sums, float* passed) {
    for (Int column = 0; column < n; column += width, b += b_panel) {
        const Int columns = least(width, n - column);
        with_constant<1, widest_tile>((columns + lanes - 1) / lanes, [=]<int Vectors>() {
            for (Int row = 0; row < m; ++row) {
                Vec sum[Vectors];
                UNROLLED(v, Vectors) sum[v] = base ? load(base + row * base_row + column + v * lanes) : Vec{};
                for (Int step = 0; step < k; ++step) {
                    const Vec left = splat(a[row * k + step]);
                    UNROLLED(v, Vectors)
                        sum[v] = multiply_add(left, load(b + step * width + v * lanes), sum[v]);
                }
                UNROLLED(v, Vectors) store(sums + row * width + v * lanes, sum[v]);
            }
            for (Int run = 0; run < runs; ++run) {
                const float* weights = b + (k + starts[run]) * width;
                const auto sweep = [=](Int at, Int end, Int step) {
                    Vec running[Vectors] = {};
                    for (; at != end; at += step) {
                        UNROLLED(v, Vectors) {
                            store(passed + at * width + v * lanes, running[v]);
                            running[v] += load(weights + at * width + v * lanes);
                        }
                    }
                };
                sweep(middles[run] - 1, -1, -1);
                sweep(middles[run], starts[run + 1] - starts[run], 1);
                for (Int row = 0; row < m; ++row) {
                    const Int at = ramps[row * runs + run] * width;
                    const Vec share = splat(shares[row * runs + run]);
                    UNROLLED(v, Vectors) {
                        float* sum = sums + row * width + v * lanes;
                        const Vec own = load(weights + at + v * lanes);
                        store(sum, load(sum) + multiply_add(share, own, load(passed + at + v * lanes)));
                    }
                }
            }
            for (Int row = 0; row < m; ++row) {
                UNROLLED(v, Vectors) {
                    const Vec sum = load(sums + row * width + v * lanes);
                    store(c + row * n + column + v * lanes, sum, columns - v * lanes);
                }
            }
        });
    }
}

}  // namespace
