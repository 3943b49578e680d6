// The register-tiled matrix product behind dense, convolutional and recurrent layers and their gradients.
//
// The left matrix is read through two tables, A(i, k) = a[a_rows[i] + a_steps[k]], so it may be a plain
// matrix, an image's patches, or the transpose of either. The others lie in panels of `width` columns:
// B(k, j) = b[j / width * b_panel + k * b_step + j % width], C(i, j) = c[j / width * c_panel + c_rows[i] + j
// % width]. Every sum runs over k in order, so no result depends on how the work was divided.
#pragma once

#include "caches.h"
#include "finish.h"
#include "forms.h"

namespace {

constexpr int widest_tile = registers == 32 ? 4 : 3;

constexpr int tile_rows(int vectors, Form form = Form::plain) {
    if (form == Form::crossed) return vectors == 3 ? 7 : vectors == 2 ? 11 : 8;
    return registers == 32 ? (vectors == 4 ? 6 : 8) : 10 - 2 * vectors;
}

// write: C = bias + AB. resume: the sum starts from C. scatter: C += AB, row by row, so rows may overlap.
CHOICES(Mode, write, resume, scatter);

// One panel of C, and one part of the depth.
struct Product {
    const float* a;
    const Offset *a_rows, *a_steps;
    const float *b, *next_b;
    float* claim;
    Int b_step, steps;
    float* c;
    const Offset* c_rows;
    Int columns, whole_rows;  // The rows before `whole_rows` may be stored in whole vectors.
    Finish finish;
    Mode mode;
    bool zero_padding, by_storing;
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
}

template <int Rows, int Vectors>
INLINE void fetch_for_finishing(const Product& p, Int row) {
    if (p.claim) {
        UNROLLED(r, Rows)
            UNROLLED(v, Vectors)
                if (v * lanes % line == 0) claim_line(p.claim + p.c_rows[row + r] + v * lanes, p.by_storing);
    }
    if (lanes == 16 && p.finish.gate) {
        UNROLLED(r, Rows)
            UNROLLED(v, Vectors + 1) __builtin_prefetch(p.finish.gate + p.c_rows[row + r] + v * lanes);
    }
}

// Adds a tile's product in the crossed form, where A's steps lie `Unit` apart. The barriers keep GCC from
// running out of registers, which here costs all of the gain.
template <Int Unit, int Rows, int Vectors>
INLINE void add_crossed(const Product& p, Int row, const float* upcoming, Vec (&sums)[Rows][Vectors]) {
    const float* a[Rows];
    UNROLLED(r, Rows) {
        a[r] = p.a + p.a_rows[row + r] + p.steps * Unit;
        asm("" : "+r"(a[r]));
    }
    const Int b_step = p.b_step;
    const float* b = p.b + crossed_header * b_step;
    const auto next_row = [&](Vec(&right)[Vectors]) __attribute__((always_inline)) {
        UNROLLED(v, Vectors) right[v] = load(b + v * lanes);
        b += b_step;
        asm("" : "+r"(b));
    };
    for (Int at = (crossed_header - p.steps) * Unit; at != 0; at += 3 * Unit, upcoming += lanes) {
        asm("" : "+r"(at));
        __builtin_prefetch(upcoming, 0, 2);
        Vec one[Vectors], other[Vectors];
        next_row(one), next_row(other);
        UNROLLED(r, Rows) {
            const Vec x = splat(a[r][at]), y = splat(a[r][at + Unit]);
            UNROLLED(v, Vectors) accumulate(sums[r][v], x + other[v], y + one[v]);
            asm volatile("" ::: "memory");
        }
        next_row(one);
        UNROLLED(r, Rows) {
            const Vec z = splat(a[r][at + 2 * Unit]);
            UNROLLED(v, Vectors) accumulate(sums[r][v], z, one[v]);
            asm volatile("" ::: "memory");
        }
    }
}

template <int Rows, int Vectors>
__attribute__((noinline)) void cross_tiles(const Product& p, Int row, Int tiles) {
    for (; tiles > 0; --tiles, row += Rows) {
        fetch_for_finishing<Rows, Vectors>(p, row);
        const Int unit = p.a_steps[1];
        Vec sums[Rows][Vectors];
        UNROLLED(r, Rows)
            UNROLLED(v, Vectors)
                sums[r][v] = p.a[p.a_rows[row + r] + unit] + load(p.b + p.b_step + v * lanes);
        const float* const upcoming = p.next_b + tiles % (3 * Vectors) * (p.steps / 3 * lanes);
        unit == 1 ? add_crossed<1>(p, row, upcoming, sums) : add_crossed<lanes>(p, row, upcoming, sums);
        const auto scale_onto = [&](auto start) __attribute__((always_inline)) {
            UNROLLED(r, Rows) {
                const Vec scale = splat(p.a[p.a_rows[row + r]]);
                UNROLLED(v, Vectors)
                    sums[r][v] = multiply_add(sums[r][v] * load(p.b + v * lanes), scale, start(r, v * lanes));
            }
        };
        if (p.mode == Mode::resume) {
            scale_onto([&](int r, Int column) { return load(p.c + p.c_rows[row + r] + column); });
        } else {
            scale_onto([&](int, Int column) { return p.finish.start(column); });
        }
        finish_tile(p, row, sums);
    }
}

// Shared: the last vector is at most half full, so each two rows share one.
template <Form F, bool Shared, int Rows, int Vectors>
INLINE void add_products(const Product& p, const float* (&a)[Rows], Int tile, Vec (&sums)[Rows][Vectors]) {
    constexpr int last = Vectors - 1, sharing = Shared ? Rows / 2 * 2 : 0;
    UNROLLED(r, sharing / 2)
        sums[2 * r][last] = shuffle<even_blocks<lanes / 2>>(sums[2 * r][last], sums[2 * r + 1][last]);
    const float* b = p.b;
    const Int b_step = p.b_step;
    // Each tile fetches one vector of each row of B's next part, which may lie in a distant cache.
    const Int ahead = p.next_b - b + tile % Vectors * lanes;
    const Offset* steps_end = p.a_steps + p.steps;
    if (p.steps < 1) __builtin_unreachable();
#pragma GCC unroll 2
    for (Int step = -p.steps; step != 0; ++step, b += b_step) {
        const Int at = steps_end[step];
        Vec right[Vectors], above{};
        UNROLLED(v, Vectors) right[v] = Shared && v == last ? load_twice(b + v * lanes) : load(b + v * lanes);
        if (lanes == 16 && Vectors > 1) __builtin_prefetch(b + ahead, 0, 2);
        UNROLLED(r, Rows) {
            const Vec left = F == Form::chosen ? four_times(a[r] + at) : splat(a[r][at]);
            UNROLLED(v, Vectors) {
                if (v == last && r < sharing) continue;
                sums[r][v] = F == Form::paired
                                 ? multiply_add_pairs(left, right[v], sums[r][v])
                                 : multiply_add(F == Form::chosen ? chosen_of(left, right[v]) : left,
                                                right[v], sums[r][v]);
            }
            if (r < sharing && r % 2)
                sums[r - 1][last] = multiply_add(halves_of(above, left), right[last], sums[r - 1][last]);
            above = left;
#if defined(__clang__)
            // Or Clang loads all rows first, and keeps sums on the stack.
            UNROLLED(v, Vectors)
                if (v < last || r >= sharing) settle(sums[r][v]);
#endif
        }
    }
    UNROLLED(r, sharing / 2)
        sums[2 * r + 1][last] = shuffle<partner<lanes / 2>>(sums[2 * r][last], sums[2 * r][last]);
}

template <int Rows, int Vectors, Form F>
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
        fetch_for_finishing<Rows, Vectors>(p, row);
        constexpr bool may_share = lanes == 16 && F == Form::plain && Rows > 1 && Vectors > 1;
        if (may_share && p.columns <= Vectors * lanes - lanes / 2) {
            add_products<F, may_share>(p, a, tiles, sums);
        } else {
            add_products<F, false>(p, a, tiles, sums);
        }
        finish_tile(p, row, sums);
    }
}

// Tiles of nearly equal height, since a last one of a row or two would leave the multipliers waiting.
template <int Vectors, Form F>
void multiply_panel(const Product& p, Int rows) {
    constexpr int tallest = tile_rows(Vectors, F);
    constexpr int usual = tallest > 9 ? 9 : tallest;  // A taller one only beats two short ones.
    const Int tiles = rows <= tallest ? 1 : (rows + usual - 1) / usual, height = Bits(rows) / Bits(tiles),
              taller = rows - height * tiles;
    const auto take = [&]<int Rows>(Int row, Int count) {
        // A function runs over several tiles at once, since it would wait for the stores of a single one.
        for (Int some; count > 0; count -= some, row += some * Rows) {
            some = p.finish.function > Unary::relu ? least<Int>(count, 12) : count;
            if constexpr (F == Form::crossed) cross_tiles<Rows, Vectors>(p, row, some);
            if constexpr (F != Form::crossed) multiply_tiles<Rows, Vectors, F>(p, row, some);
            p.finish.in_cache(p.c, p.c_rows + row, some * Rows, p.columns);
        }
    };
    with_constant<1, tallest>(height, [&]<int Rows>() {
        if constexpr (Rows < tallest)
            if (taller) take.template operator()<Rows + 1>(0, taller);
        take.template operator()<Rows>(taller * (Rows + 1), tiles - taller);
    });
}

// C (m, n) from A (m, k) and B (k, n), `depth` steps of k at a time so that B's part stays in the cache.
// zero_padding: C has whole panels, and the columns past n become 0. form: that of A and B.
// more: so many further products follow, each `a_next`, `b_next` and `c_next` on from the one before.
// claim: laid out like C, and about to be written by this task alone. Its lines are taken from other cores'
// caches during the arithmetic, as `claim_line` says.
KERNEL(matmul, const float* a, const Offset* a_rows, const Offset* a_steps, const float* b, Int b_step,
       Int b_panel, float* c, const Offset* c_rows, Int c_panel, Int m, Int n, Int k, Int width, Int depth,
       Mode mode, Form form = {}, Int zero_padding = {}, Int more = {}, Int a_next = {}, Int b_next = {},
       Int c_next = {}, FINISH_PARAMETERS, float* claim = {}, Int by_storing = {}) {
    k = steps_in(form, k);
    if (form == Form::crossed) depth = k;
    // Where C's rows adjoin, a row's last vector may spill into the next row, which is written afterwards.
    // That is why the last panel goes first.
    const bool spills = mode == Mode::write && k <= depth && c_rows[m - 1] - c_rows[0] == (m - 1) * n &&
                        (c_panel == width || n <= width);
    // Rows that are just too many for one widest tile go by half panels, and so still load B only once.
    const bool halves =
        width == 4 * lanes && (form == Form::crossed || (m > tile_rows(4) && m <= tile_rows(2)));
    const Int strip = width >> halves, last_strip = Bits(n - 1) / Bits(strip);
    if (form == Form::crossed) b_step = strip;
    const Int b_half = form == Form::crossed ? k * strip : strip;
    const auto place = [=](Int number, Int panel, Int half) {
        return (number >> halves) * panel + (number & halves) * half;
    };
    for (; more >= 0; --more, a += a_next, b += b_next, c += c_next) {
        for (Int number = last_strip; number >= 0; --number) {
            const Int column = number * strip;
            const Int columns = least(strip, n - column), vectors = (columns + lanes - 1) / lanes;
            const Int whole_rows = zero_padding || columns % lanes == 0 ? m
                                   : spills ? m - (n >= lanes ? 1 : (lanes - 1) / Bits(n))
                                            : 0;
            const float* const right = b + place(number, b_panel, b_half);
            const float* const next =
                b + place(number ? number - 1 : last_strip, b_panel, b_half) + (!number && more ? b_next : 0);
            const Int within = place(number, c_panel, strip);
            const Finish finish = FINISH.from(column, within);
            float* const to = c + within;
            for (Int done = 0; done < k; done += depth) {
                const bool last = done + depth >= k;
                const Product p{.a = a,
                                .a_rows = a_rows,
                                .a_steps = a_steps + done,
                                .b = right + done * b_step,
                                .next_b = last ? next : right + (done + depth) * b_step,
                                .claim = claim && last ? claim + within : nullptr,
                                .b_step = b_step,
                                .steps = least(depth, k - done),
                                .c = to,
                                .c_rows = c_rows,
                                .columns = columns,
                                .whole_rows = whole_rows,
                                .finish = last ? finish : finish.unfinished(),
                                .mode = done && mode == Mode::write ? Mode::resume : mode,
                                .zero_padding = zero_padding != 0,
                                .by_storing = by_storing != 0};
                with_constant<1, widest_tile>(vectors, [&]<int Vectors>() {
                    with_constant<0, forms_after_plain>(Int(form), [&]<int F>() {
                        if constexpr (Vectors < 4 || Form(F) != Form::crossed)
                            multiply_panel<Vectors, Form(F)>(p, m);
                    });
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
// padded with zeros. The panels adjoin, or lie `out_panel` apart. form: the one that the columns are given.
KERNEL(pack, const float* x, Int step, float* out, Int out_panel, Int rows, Int columns, Int width,
       Form form) {
    if (!out_panel) out_panel = steps_in(form, rows) * width;
    if (forms_after_plain && form == Form::crossed) {
        for (Int column = 0, strip = strip_of(form, width); column < columns; column += strip) {
            float* const to = out + column / width * out_panel + column % width * steps_in(form, rows);
            cross_columns(x + column, step, to, rows, columns - column, strip);
        }
        return;
    }
    with_constant<0, (forms_after_plain > 0)>(form == Form::paired, [&]<int Pairs>() {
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
// out_panel apart, padded with zeros. Both widths are whole vectors. form: as for `pack`; for pairs x must be
// padded with zeros.
KERNEL(transpose, const float* x, Int x_width, Int x_panel, float* out, Int out_width, Int out_panel,
       Int rows, Int columns, Form form = {}) {
    if (forms_after_plain && form == Form::crossed) {
        for (Int top = 0, strip = strip_of(form, out_width); top < rows; top += strip) {
            float* const to = out + top / out_width * out_panel + top % out_width * steps_in(form, columns);
            float* const numbers = to + crossed_header * strip;
            transpose(x + top * x_width, x_width, x_panel, numbers, strip, 0, least(strip, rows - top),
                      columns);
            cross_columns(numbers, strip, to, columns, rows - top, strip);
        }
        return;
    }
    for (Int top = 0; top < rows; top += out_width, out += out_panel) {
        const float* panel = x;
        for (Int column = 0, within = 0; column < columns; column += lanes, within += lanes) {
            if (within == x_width) within = 0, panel += x_panel;
            for (Int i = 0; i < out_width; i += lanes) {
                const float* from = panel + (top + i) * x_width + within;
                const Int height = rows - top - i, breadth = columns - column;
                float* to = out + column * out_width + i;
                if (x_panel) {  // These rows' run in the next panel, in order, which may lie in another
                                // core's cache.
                    const float* const coming =
                        panel + x_panel + top * x_width + within * out_width + i * lanes;
                    for (Int at = 0; at < lanes * lanes; at += line) __builtin_prefetch(coming + at, 0, 2);
                }
                Vec square[lanes];
                if (forms_after_plain && form == Form::paired) {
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
