// The register-tiled matrix product behind dense, convolutional and recurrent layers and their gradients.
//
// The left matrix is read through two tables, A(i, k) = a[a_rows[i] + a_steps[k]], so it may be a plain
// matrix, an image's patches, or the transpose of either. The others lie in panels of `width` columns:
// B(k, j) = b[j / width * b_panel + k * b_step + j % width], C(i, j) = c[j / width * c_panel + c_rows[i] + j
// % width]. Every sum runs over k in order, so no result depends on how the work was divided.
#pragma once

#include "bfloat16.h"
#include "finish.h"

namespace {

constexpr int widest_tile = registers == 32 ? 4 : 3;

constexpr int tile_rows(int vectors) { return registers == 32 ? (vectors == 4 ? 6 : 8) : 10 - 2 * vectors; }

// write: C = bias + AB. resume: the sum starts from C. scatter: C += AB, row by row, so rows may overlap.
CHOICES(Mode, write, resume, scatter);

// One panel of C, and one part of the depth.
struct Product {
    const float* a;
    const Offset *a_rows, *a_steps;
    const float *b, *next_b, *claim;
    Int b_step, steps;
    float* c;
    const Offset* c_rows;
    Int columns, whole_rows;  // The rows before `whole_rows` may be stored in whole vectors.
    Finish finish;
    Mode mode;
    bool zero_padding;
};

template <int Rows, int Vectors>
INLINE void finish_tile(const Product& p, Int row, Vec (&sums)[Rows][Vectors]) {
    const Offset* const c_rows = p.c_rows + row;
    const auto each = [&](auto body) __attribute__((always_inline)) {
        UNROLLED(r, Rows) {
            const Int at = c_rows[r];
            UNROLLED(v, Vectors) body(sums[r][v], v * lanes, at + v * lanes);
        }
    };
    constexpr Int last = (Vectors - 1) * lanes;
    const Int room = p.columns - last;
    float* const c = p.c;
    if (p.mode == Mode::scatter) {
        return each([&](Vec sum, Int column, Int at) {
            store(c + at, load(c + at) + sum, column == last ? room : lanes);
        });
    }
    p.finish.in_registers(each);
    if (p.zero_padding && room < lanes)
        UNROLLED(r, Rows) sums[r][Vectors - 1] = first(sums[r][Vectors - 1], room);
    if (row + Rows <= p.whole_rows) {
        each([&](Vec sum, Int, Int at) { store(c + at, sum); });
    } else {
        each([&](Vec sum, Int column, Int at) { store(c + at, sum, column == last ? room : lanes); });
    }
    p.finish.in_cache(c, c_rows, Rows, p.columns);
}

template <int Rows, int Vectors, bool Pairs>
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
                const Vec bias = p.finish.start(v * lanes);
                UNROLLED(r, Rows) sums[r][v] = bias;
            }
        }
        if (lanes == 16 && p.claim) {
            UNROLLED(r, Rows)
                UNROLLED(v, Vectors) __builtin_prefetch(p.claim + p.c_rows[row + r] + v * lanes, 1);
        }
        const float* b = p.b;
        const Int b_step = p.b_step;
        // Each tile fetches one vector of each row of B's next part, which may lie in a distant cache.
        const Int ahead = p.next_b - b + tiles % Vectors * lanes;
        const Offset* steps_end = p.a_steps + p.steps;
        if (p.steps < 1) __builtin_unreachable();
#pragma GCC unroll 2
        for (Int step = -p.steps; step != 0; ++step) {
            const Int at = steps_end[step];
            Vec right[Vectors];
            UNROLLED(v, Vectors) right[v] = load(b + v * lanes);
            if (lanes == 16 && Vectors > 1) __builtin_prefetch(b + ahead, 0, 2);
            UNROLLED(r, Rows) {
                const Vec left = splat(a[r][at]);
                UNROLLED(v, Vectors)
                    sums[r][v] = Pairs ? multiply_add_pairs(left, right[v], sums[r][v])
                                       : multiply_add(left, right[v], sums[r][v]);
            }
            b += b_step;
        }
        finish_tile(p, row, sums);
    }
}

// Tiles of nearly equal height, since a last one of a row or two would leave the multipliers waiting.
template <int Vectors, bool Pairs>
void multiply_panel(const Product& p, Int rows) {
    constexpr int tallest = tile_rows(Vectors);
    const Int tiles = (rows + tallest - 1) / tallest, height = Bits(rows) / Bits(tiles),
              taller = rows - height * tiles;
    with_constant<1, tallest>(height, [&]<int Rows>() {
        if constexpr (Rows < tallest)
            if (taller) multiply_tiles<Rows + 1, Vectors, Pairs>(p, 0, taller);
        multiply_tiles<Rows, Vectors, Pairs>(p, taller * (Rows + 1), tiles - taller);
    });
}

// C (m, n) from A (m, k) and B (k, n), `depth` steps of k at a time so that B's part stays in the cache.
// zero_padding: C has whole panels, and the columns past n become 0. pairs: A and B hold pairs along k.
// more: so many further products follow, each `a_next`, `b_next` and `c_next` on from the one before.
// claim: laid out like C, and about to be written. Taking its lines from other cores' caches is several times
// slower than reading them, so that goes on during the arithmetic.
KERNEL(matmul, const float* a, const Offset* a_rows, const Offset* a_steps, const float* b, Int b_step,
       Int b_panel, float* c, const Offset* c_rows, Int c_panel, Int m, Int n, Int k, Int width, Int depth,
       Mode mode, Int pairs = {}, Int zero_padding = {}, Int more = {}, Int a_next = {}, Int b_next = {},
       Int c_next = {}, FINISH_PARAMETERS, const float* claim = {}) {
    if (pairs) k = (k + 1) / 2;
    // Where C's rows adjoin, a row's last vector may spill into the next row, which is written afterwards.
    // That is why the last panel goes first.
    const bool spills = mode == Mode::write && k <= depth && c_rows[m - 1] - c_rows[0] == (m - 1) * n &&
                        (c_panel == width || n <= width);
    // Rows that are just too many for one widest tile go by half panels, and so still load B only once.
    const bool halves = width == 4 * lanes && m > tile_rows(4) && m <= tile_rows(2);
    const Int strip = width >> halves, last_strip = Bits(n - 1) / Bits(strip);
    const auto place = [=](Int number, Int panel) {
        return (number >> halves) * panel + (number & halves) * strip;
    };
    for (; more >= 0; --more, a += a_next, b += b_next, c += c_next) {
        for (Int number = last_strip; number >= 0; --number) {
            const Int column = number * strip;
            const Int columns = least(strip, n - column), vectors = (columns + lanes - 1) / lanes;
            const Int whole_rows = zero_padding || columns % lanes == 0 ? m
                                   : spills ? m - (n >= lanes ? 1 : (lanes - 1) / Bits(n))
                                            : 0;
            const float* const right = b + place(number, b_panel);
            const float* const next =
                b + place(number ? number - 1 : last_strip, b_panel) + (!number && more ? b_next : 0);
            const Finish finish = FINISH.from(column, place(number, c_panel));
            float* const to = c + place(number, c_panel);
            for (Int done = 0; done < k; done += depth) {
                const bool last = done + depth >= k;
                const Product p{.a = a,
                                .a_rows = a_rows,
                                .a_steps = a_steps + done,
                                .b = right + done * b_step,
                                .next_b = last ? next : right + (done + depth) * b_step,
                                .claim = claim && last ? claim + place(number, c_panel) : nullptr,
                                .b_step = b_step,
                                .steps = least(depth, k - done),
                                .c = to,
                                .c_rows = c_rows,
                                .columns = columns,
                                .whole_rows = whole_rows,
                                .finish = last ? finish : finish.unfinished(),
                                .mode = done && mode == Mode::write ? Mode::resume : mode,
                                .zero_padding = zero_padding != 0};
                with_constant<1, widest_tile>(vectors, [&]<int Vectors>() {
                    (pairs ? multiply_panel<Vectors, takes_pairs> : multiply_panel<Vectors, false>)(p, m);
                });
            }
            for (Int unused = vectors * lanes;
                 zero_padding && number == last_strip && unused < width - (number & halves) * strip;
                 unused += lanes) {
                for (Int row = 0; row < m; ++row) store(to + c_rows[row] + unused, Vec{});
            }
        }
    }
}

// From a plain (rows, columns) matrix whose rows lie `step` apart to panels (columns / width, rows, width),
// padded with zeros. The panels adjoin, or lie `out_panel` apart. pairs: each two rows become one of pairs.
KERNEL(pack, const float* x, Int step, float* out, Int out_panel, Int rows, Int columns, Int width,
       Int pairs) {
    with_constant<0, takes_pairs>(pairs, [&]<int Pairs>() {
        if (!out_panel) out_panel = ((rows + Pairs) >> Pairs) * width;
        for (Int column = 0; column < columns; column += width, out += out_panel) {
            float* to = out;
            for (Int row = 0; row < rows; row += 1 + Pairs, to += width) {
                for (Int i = 0; i < width; i += lanes) {
                    const float* from = x + row * step + column + i;
                    const Int left = columns - column - i;
                    Vec v = left > 0 ? load(from) : Vec{};
                    if (Pairs) v = paired(v, left > 0 && row + 1 < rows ? load(from + step) : Vec{});
                    store(to + i, left >= lanes ? v : first(v, left));
                }
            }
        }
    });
}

// From (rows, columns) in panels of x_width, x_panel apart, to (columns, rows) in panels of out_width,
// out_panel apart, padded with zeros. Both widths are whole vectors. pairs: as for `pack`; x must be padded
// with zeros.
KERNEL(transpose, const float* x, Int x_width, Int x_panel, float* out, Int out_width, Int out_panel,
       Int rows, Int columns, Int pairs = {}) {
    for (Int top = 0; top < rows; top += out_width, out += out_panel) {
        const float* panel = x;
        for (Int column = 0, within = 0; column < columns; column += lanes, within += lanes) {
            if (within == x_width) within = 0, panel += x_panel;
            for (Int i = 0; i < out_width; i += lanes) {
                const float* from = panel + (top + i) * x_width + within;
                const Int height = rows - top - i, breadth = columns - column;
                float* to = out + column * out_width + i;
                Vec square[lanes];
                if (takes_pairs && pairs) {
                    UNROLLED(r, lanes) square[r] = r < height ? load(from + r * x_width) : Vec{};
                    transpose_square(square);
                    to -= column / 2 * out_width;
                    UNROLLED(r, lanes / 2)
                        if (2 * r < breadth)
                            store(to + r * out_width, paired(square[2 * r], square[2 * r + 1]));
                } else if (height >= lanes && breadth >= lanes) {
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
