// Both gradients of a dense layer whose input x is a ReLU's result, in one pass over its weight.
//
// Where x(example, i) is 0 it adds nothing to the weight's gradient, and its own gradient is not needed. Any
// other meets that example's row of g twice: to add it to row i of the weight's gradient, and for its dot
// product with row i of the weight. So each vector that is loaded serves two multiply-adds, and the weight is
// read as it lies, by the task that goes on to update it.
//
// x comes transposed, with marks as for `skipping_matmul`. The dots lie like it, except that in each
// `part_depth` examples those of the marked ones come first, and the rest mean nothing.
#pragma once

#include "skipping.h"

namespace {

constexpr int widest_of_both = lanes == 16 ? 8 : 6;  // in vectors

// One part of the batch.
struct BothPart {
    const float* x;
    const Bits* marks;
    const float *g, *weight;
    float *out, *dots;
    Int length, words, g_panel, weight_panel, out_panel;
    bool resume, add_dots;
};

template <int Panels, int PerPanel>
__attribute__((noinline)) void multiply_both(const BothPart& p, Int rows) {
    constexpr int vectors = Panels * PerPanel, width = PerPanel * lanes;
    const float* g[Panels];
    UNROLLED(panel, Panels) g[panel] = p.g + panel * p.g_panel;
    Vec products[part_depth]{};
    for (Int row = 0; row < rows; ++row) {
        const float* const x = p.x + row * p.length;
        float *const out = p.out + row * width, *const dots = p.dots + row * p.length;
        Vec sums[vectors]{}, weights[vectors];
        along_row<PerPanel>(weights, p.weight + row * width, p.weight_panel, [](Vec& w, auto at, int) {
            w = load(at);
            __builtin_prefetch(at + 2 * width);
        });
        if (p.resume)
            along_row<PerPanel>(sums, out, p.out_panel, [](Vec& sum, float* at, int) { sum = load(at); });
        UNROLLED(i, part_depth / line) {
            __builtin_prefetch(x + rows_ahead * p.length + i * line);
            if (i < 3) __builtin_prefetch(dots + rows_ahead * p.length + i * line, 1);
        }
        Vec* next = products;
        for (auto bits = marks_of_part(p.marks + row * p.words, 1); bits; bits &= bits - 1) {
            const Int example = Bits(__builtin_ctzll(bits));
            const Vec left = splat(x[example]);
            Int at = example * width;
            asm("" : "+r"(at));  // Or GCC works out each vector's address separately.
            Vec dot[2];
            UNROLLED(v, vectors) {
                Vec right = load(g[v / PerPanel] + at + v % PerPanel * lanes);
                settle(right);  // Or it is loaded twice.
                sums[v] = multiply_add(left, right, sums[v]);
                dot[v % 2] = multiply_add(weights[v], right, v < 2 ? Vec{} : dot[v % 2]);
            }
            *next++ = dot[0] + dot[1];
        }
        along_row<PerPanel>(sums, out, p.out_panel, [](Vec sum, float* at, int) { store(at, sum); });
        for (Int i = 0; i < next - products; i += lanes)
            store(dots + i, totals(products + i) + (p.add_dots ? load(dots + i) : Vec{}));
    }
}

// x, dots: (rows, length). marks: (rows, words). g: (panels, batch, width). weight, and its gradient `out`:
// (panels, rows, width), with panels that lie so far apart. Together they are at most `widest_of_both` wide.
KERNEL(both_gradients, const float* x, Int length, const Bits* marks, Int words, const float* g,
       const float* weight, Int weight_panel, float* out, Int out_panel, float* dots, Int add_dots, Int rows,
       Int panels, Int width, Int batch) {
    with_constant<2, widest_tile>(width / lanes, [&]<int PerPanel>() {
        with_constant<1, widest_of_both / PerPanel>(panels, [&]<int Panels>() {
            for (Int done = 0; done < batch; done += part_depth) {
                multiply_both<Panels, PerPanel>(
                    {x + done, marks + done / marks_in_a_word, g + done * width, weight, out, dots + done,
                     length, words, batch * width, weight_panel, out_panel, done > 0, add_dots != 0},
                    rows);
            }
        });
    });
}

// The input's gradient, `out` (batch, columns) with rows `out_row` apart, from dots (parts, columns, length)
// with `stride` between the parts. It takes no function to finish it.
KERNEL(spread_dots, const float* dots, Int length, Int parts, Int stride, const Bits* marks, Int words,
       float* out, Int out_row, Int columns, Int batch, FINISH_PARAMETERS) {
    const Finish finish = FINISH;
    for (Int column = 0; column < columns; column += lanes) {
        for (Int top = 0; top < batch; top += lanes) {
            const Int within = top % part_depth, begin = top - within;
            Vec square[lanes];
            UNROLLED(i, lanes) {
                const Int row = least(column + i, columns - 1);
                const auto bits = marks_of_part(marks + row * words + begin / marks_in_a_word, 1);
                const Int earlier = __builtin_popcountll(bits & ((std::uint64_t(1) << within) - 1));
                const float* const from = dots + row * length + begin + earlier;
                Vec sum{};
                for (Int part = 0; part < parts; ++part) {
                    sum += load(from + part * stride);
                    __builtin_prefetch(from + part * stride +
                                       (top + part_depth < batch ? part_depth : lanes * length - begin));
                }
                square[i] = expanded(sum, Bits(bits >> within));
            }
            transpose_square(square);
            const auto each = [&](auto body) __attribute__((always_inline)) {
                UNROLLED(r, lanes)
                    if (top + r < batch) body(square[r], column, (top + r) * out_row + column);
            };
            finish.in_registers(each);
            each([&](Vec sum, Int, Int at) { store(out + at, sum, columns - column); });
        }
    }
}

}  // namespace
