// The register-tiled matrix product behind dense, convolutional and recurrent layers and their gradients.
//
// The left matrix is read through two tables, A(i, k) = a[a_rows[i] + a_steps[k]], so it may be a plain
// matrix, an image's patches, or the transpose of either. The others lie in panels of `width` columns:
// B(k, j) = b[j / width * b_panel + k * b_step + j % width], C(i, j) = c[j / width * c_panel + c_rows[i] + j
// % width]. Every sum runs over k in order, so no result depends on how the work was divided.
#pragma once

#include "functions.h"

namespace {

constexpr int widest_tile = registers == 32 ? 4 : 3;

constexpr int tile_rows(int vectors) { return registers == 32 ? (vectors == 4 ? 6 : 8) : 10 - 2 * vectors; }

// write: C = bias + AB. resume: the sum starts from C. scatter: C += AB, row by row, so rows may overlap.
CHOICES(Mode, write, resume, scatter);

struct Product {
    const float* a;
    const Offset *a_rows, *a_steps;
    const float* b;
    Int b_step, steps;
    float* c;
    const Offset* c_rows;
    Int columns, whole_rows;  // The rows before `whole_rows` may be stored in whole vectors.
    const float *bias, *gate, *scale, *offset;
    Mode mode;
    bool relu, zero_padding;
};

template <bool Whole, int Rows, int Vectors>
INLINE void finish_tile(const Product& p, Int row, Vec (&sums)[Rows][Vectors]) {
    const Int last = Whole ? lanes : p.columns - (Vectors - 1) * lanes;
    const Offset* const c_rows = p.c_rows + row;
    const auto for_each = [&](auto body) __attribute__((always_inline)) {
        UNROLLED(r, Rows) {
            const Int at = c_rows[r];
            UNROLLED(v, Vectors) body(sums[r][v], at + v * lanes, v == Vectors - 1 ? last : lanes);
        }
    };
    float* const c = p.c;
    if (p.mode == Mode::scatter) {
        for_each([&](Vec sum, Int at, Int room) { store(c + at, load(c + at) + sum, room); });
    } else if (p.zero_padding) {
        for_each([&](Vec sum, Int at, Int room) { store(c + at, room < lanes ? first(sum, room) : sum); });
    } else if (const float* gate = p.gate) {
        for_each([&](Vec sum, Int at, Int room) { store(c + at, load(gate + at) <= 0 ? Vec{} : sum, room); });
    } else {
        if (p.scale) {
            UNROLLED(v, Vectors) {
                const Vec scale = load(p.scale + v * lanes), offset = load(p.offset + v * lanes);
                UNROLLED(r, Rows) sums[r][v] = multiply_add(sums[r][v], scale, offset);
            }
        }
        const Vec floor = splat(p.relu ? 0 : -infinity);
        for_each([&](Vec sum, Int at, Int room) { store(c + at, most(sum, floor), room); });
    }
}

template <int Rows, int Vectors>
__attribute__((noinline)) void multiply_tiles(const Product& p, Int row, Int tiles) {
    for (; tiles > 0; --tiles, row += Rows) {
        const float* a[Rows];
        Vec sums[Rows][Vectors];
        UNROLLED(r, Rows) a[r] = p.a + p.a_rows[row + r];
        if (p.mode == Mode::resume) {
            UNROLLED(r, Rows)
                UNROLLED(v, Vectors) sums[r][v] = load(p.c + p.c_rows[row + r] + v * lanes);
        } else {
            UNROLLED(v, Vectors) {
                const Vec bias = p.bias ? load(p.bias + v * lanes) : Vec{};
                UNROLLED(r, Rows) sums[r][v] = bias;
            }
        }
        const float* b = p.b;
        const Int b_step = p.b_step;
        const Offset* steps_end = p.a_steps + p.steps;
        if (p.steps < 1) __builtin_unreachable();
#pragma GCC unroll 2
        for (Int step = -p.steps; step != 0; ++step) {
            const Int at = steps_end[step];
            Vec right[Vectors];
            UNROLLED(v, Vectors) right[v] = load(b + v * lanes);
            UNROLLED(r, Rows) {
                const Vec left = splat(a[r][at]);
                UNROLLED(v, Vectors) sums[r][v] = multiply_add(left, right[v], sums[r][v]);
            }
            b += b_step;
        }
        row + Rows <= p.whole_rows ? finish_tile<true>(p, row, sums) : finish_tile<false>(p, row, sums);
    }
}

// Tiles of nearly equal height, since a last one of a row or two would leave the multipliers waiting.
template <int Vectors>
void multiply_panel(const Product& p, Int rows) {
    constexpr int tallest = tile_rows(Vectors);
    const Int tiles = (rows + tallest - 1) / tallest, height = Bits(rows) / Bits(tiles),
              taller = rows - height * tiles;
    with_constant<1, tallest>(height, [&]<int Rows>() {
        if constexpr (Rows < tallest) multiply_tiles<Rows + 1, Vectors>(p, 0, taller);
        multiply_tiles<Rows, Vectors>(p, taller * (Rows + 1), tiles - taller);
    });
}

// C (m, n) from A (m, k) and B (k, n), `depth` steps of k at a time so that B's part stays in the cache.
// relu: applied to the result. gate: laid out like C; the result is 0 where it is not positive.
// scale, offset: (n), if given the result is multiplied by one and gains the other, before relu.
// zero_padding: C has whole panels, and the columns past n become 0.
KERNEL(matmul, const float* a, const Offset* a_rows, const Offset* a_steps, const float* b, Int b_step,
       Int b_panel, float* c, const Offset* c_rows, Int c_panel, Int m, Int n, Int k, Int width, Int depth,
       Mode mode, const float* bias, Int relu, const float* gate, Int zero_padding, const float* scale,
       const float* offset) {
    // Where C's rows adjoin, a row's last vector may spill into the next row, which is written afterwards.
    // That is why the last panel goes first.
    const bool spills = mode == Mode::write && !zero_padding && k <= depth &&
                        c_rows[m - 1] - c_rows[0] == (m - 1) * n && (c_panel == width || n <= width);
    for (Int panel = Bits(n - 1) / Bits(width); panel >= 0; --panel) {
        const Int column = panel * width;
        const Int columns = least(width, n - column), vectors = (columns + lanes - 1) / lanes;
        const Int whole_rows = columns % lanes == 0 ? m
                               : spills             ? m - (n >= lanes ? 1 : (lanes - 1) / Bits(n))
                                                    : 0;
        float* const to = c + panel * c_panel;
        for (Int done = 0; done < k; done += depth) {
            const bool last = done + depth >= k;
            const Product p{a,
                            a_rows,
                            a_steps + done,
                            b + panel * b_panel + done * b_step,
                            b_step,
                            least(depth, k - done),
                            to,
                            c_rows,
                            columns,
                            whole_rows,
                            bias ? bias + column : nullptr,
                            gate && last ? gate + panel * c_panel : nullptr,
                            scale && last ? scale + column : nullptr,
                            scale ? offset + column : nullptr,
                            done && mode == Mode::write ? Mode::resume : mode,
                            relu && last,
                            zero_padding != 0};
            with_constant<1, widest_tile>(vectors, [&]<int Vectors>() { multiply_panel<Vectors>(p, m); });
        }
        for (Int unused = vectors * lanes; zero_padding && unused < width; unused += lanes) {
            for (Int row = 0; row < m; ++row) store(to + c_rows[row] + unused, Vec{});
        }
    }
}

// From a plain (rows, columns) matrix whose rows lie `step` apart to panels (columns / width, rows, width),
// padded with zeros.
KERNEL(pack, const float* x, Int step, float* out, Int rows, Int columns, Int width) {
    for (Int column = 0; column < columns; column += width) {
        for (Int row = 0; row < rows; ++row, out += width) {
            const float* from = x + row * step + column;
            for (Int i = 0; i < width; i += lanes) {
                const Int left = columns - column - i;
                store(out + i, left >= lanes ? load(from + i)
                               : left > 0    ? first(load(from + i), left)
                                             : Vec{});
            }
        }
    }
}

// From (rows, columns) in panels of x_width, x_panel apart, to (columns, rows) in panels of out_width,
// out_panel apart, padded with zeros. Both widths are whole vectors.
KERNEL(transpose, const float* x, Int x_width, Int x_panel, float* out, Int out_width, Int out_panel,
       Int rows, Int columns) {
    for (Int top = 0; top < rows; top += out_width, out += out_panel) {
        const float* panel = x;
        for (Int column = 0, within = 0; column < columns; column += lanes, within += lanes) {
            if (within == x_width) within = 0, panel += x_panel;
            for (Int i = 0; i < out_width; i += lanes) {
                const float* from = panel + (top + i) * x_width + within;
                const Int height = rows - top - i, breadth = columns - column;
                float* to = out + column * out_width + i;
                Vec square[lanes];
                if (height >= lanes && breadth >= lanes) {
                    UNROLLED(r, lanes) square[r] = load(from + r * x_width);
                    transpose_square(square);
                    UNROLLED(r, lanes) store(to + r * out_width, square[r]);
                } else {
                    UNROLLED(r, lanes) square[r] = r < height ? load(from + r * x_width) : Vec{};
                    transpose_square(square);
                    UNROLLED(r, lanes)
                        if (r < breadth) store(to + r * out_width, square[r]);
                }
            }
        }
    }
}

// Nothing but multiply-adds, for measuring the processor's peak. Returns how many were done.
double multiply_adds(Int rounds) {
    constexpr int chains = registers * 3 / 4;
    volatile float unknown = 1;
    Vec sums[chains];
    const Vec factor = splat(unknown);
    UNROLLED(i, chains) sums[i] = splat(unknown);
    for (Int round = 0; round < rounds; ++round) {
        UNROLLED(i, chains) sums[i] = multiply_add(sums[i], factor, factor);
    }
    UNROLLED(i, chains) unknown = sums[i][0];
    return double(rounds) * chains * lanes;
}

}  // namespace
