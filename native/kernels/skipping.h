// A matrix product that skips the zeros of its left matrix, whose rows come with one bit for each entry.
// It adds the same terms in the same order as `matmul`, and lays out the other two matrices alike.
#pragma once

#include "caches.h"
#include "finish.h"

namespace {

constexpr Int marks_in_a_word = 32;
// A row's marks are taken two words at a time. So many rows of the right matrix stay in the L1 cache.
constexpr Int part_depth = 2 * marks_in_a_word;
// The processor does not foresee rows that lie so many numbers apart, so they are fetched ahead.
constexpr Int far_apart = 256, rows_ahead = 3;
// In vectors. A narrow last group would take as long as a full one, so it joins the one before if it can.
constexpr int widest_group = lanes == 16 ? 9 : 12, widest_last_group = lanes == 16 ? 10 : 14;

// x: (rows, columns). marks: (rows, words), a bit for each number that is not zero, and then bits of 0.
KERNEL(mark_rows, const float* x, Int rows, Int columns, Bits* marks, Int words) {
    for (Int row = 0; row < rows; ++row, x += columns) {
        Int word = 0, column = 0;
        for (; column + marks_in_a_word <= columns; column += marks_in_a_word) {
            Bits bits = 0;
            UNROLLED(v, marks_in_a_word / lanes)
                bits |= nonzero_lanes(load(x + column + v * lanes)) << v * lanes;
            marks[word++] = bits;
        }
        if (const Int left = columns - column) {
            Bits bits = 0;
            for (Int i = 0; i < left; i += lanes) bits |= nonzero_lanes(load(x + column + i)) << i;
            marks[word++] = bits & ((Bits(1) << left) - 1);
        }
        if (word < words) marks[word] = 0;
        marks += words;
    }
}

// As above, for the transpose of x. marks: (words, columns).
KERNEL(mark_columns, const float* x, Int rows, Int columns, Bits* marks) {
    for (Int top = 0; top < rows || top % part_depth; top += marks_in_a_word, marks += columns) {
        const Int bottom = least(rows, top + marks_in_a_word);
        for (Int column = 0; column < columns; column += lanes) {
            BitsVec bits{};
#pragma GCC unroll 4
            for (Int row = bottom - 1; row >= top; --row) {
                bits += bits - BitsVec(load(x + row * columns + column) != 0);  // True is -1.
            }
            store(marks + column, Vec(bits), columns - column);
        }
    }
}

// A row's marks for one part of the depth, from two words that lie so far `apart`.
INLINE std::uint64_t marks_of_part(const Bits* marks, Int apart) {
    return marks[0] | std::uint64_t(marks[apart]) << marks_in_a_word;
}

// One part of the depth, for one group of columns.
struct MarkedPart {
    const float* a;
    Int a_row, a_step;
    const Bits* marks;
    Int mark_row, mark_word;
    const float* b;
    Int b_step, b_panel;
    float* c;
    Int c_row, c_panel, columns;
    float* claim;
    Int claim_panel;
    Finish finish;
    bool resume, by_storing;
};

// Calls `body(sum, place, v)` for each vector of a row that lies in panels.
template <int PerPanel, int Vectors, class Pointer, class Body>
INLINE void along_row(Vec (&sums)[Vectors], Pointer panel, Int stride, Body body) {
    UNROLLED(v, Vectors) {
        if (v % PerPanel == 0) asm volatile("" : "+r"(panel));  // Or GCC keeps every address on the stack.
        body(sums[v], panel + v % PerPanel * lanes, v);
        if (v % PerPanel == PerPanel - 1) panel += stride;
    }
}

template <int Vectors, int PerPanel>
__attribute__((noinline)) void multiply_marked(const MarkedPart& p, Int rows) {
    constexpr int panels = (Vectors + PerPanel - 1) / PerPanel;
    const char* b[panels];
    UNROLLED(panel, panels) b[panel] = reinterpret_cast<const char*>(p.b + panel * p.b_panel);
    const Int a_step = p.a_step, b_bytes = p.b_step * 4;
    const bool finishes = p.finish.changes_sums();
    const Int room = p.columns - (Vectors - 1) * lanes;
    const Bits* marks = p.marks;
    const float* a = p.a;
    for (float* c = p.c; rows > 0; --rows, marks += p.mark_row, a += p.a_row, c += p.c_row) {
        std::uint64_t bits = marks_of_part(marks, p.mark_word);
        if (!bits && p.resume && !finishes) continue;
        if (p.a_row >= far_apart) {
            UNROLLED(line, part_depth / 16) __builtin_prefetch(a + rows_ahead * p.a_row + 16 * line);
        }
        Vec sums[Vectors];
        if (p.claim) {
            along_row<PerPanel>(sums, p.claim + (c - p.c), p.claim_panel, [&](Vec&, float* at, int v) {
                if (v * lanes % line == 0) claim_line(at, p.by_storing);
            });
        }
        if (p.resume) {
            along_row<PerPanel>(sums, c, p.c_panel, [](Vec& sum, float* at, int) { sum = load(at); });
        } else {
            UNROLLED(v, Vectors) sums[v] = p.finish.start(v * lanes);
        }
        for (; bits; bits &= bits - 1) {
            const Int step = Bits(__builtin_ctzll(bits));
            const Vec left = splat(a[step * a_step]);
            Int at = step * b_bytes;
            asm("" : "+r"(at));  // Or GCC works out each vector's address separately.
            UNROLLED(v, Vectors)
                sums[v] = multiply_add(left, load(b[v / PerPanel] + at + v % PerPanel * lanes * 4), sums[v]);
        }
        if (finishes) {
            p.finish.in_registers([&](auto body) __attribute__((always_inline)) {
                along_row<PerPanel>(sums, c - p.c, p.c_panel,
                                    [&](Vec& sum, Int at, int v) { body(sum, v * lanes, at); });
            });
        }
        along_row<PerPanel>(sums, c, p.c_panel, [room](Vec sum, float* at, int v) {
            store(at, sum, v == Vectors - 1 ? room : lanes);
        });
        if (constexpr Offset start = 0; finishes) p.finish.from(0, c - p.c).in_cache(c, &start, 1, p.columns);
    }
}

// C (m, n) from A (m, k) and B (k, n), where A(i, k) = a[i * a_row + k * a_step], and word w of row i's marks
// is marks[i * mark_row + w * mark_word]. C's rows lie `c_row` apart, and a panel has two vectors or more. It
// takes `group` columns at a time, which are whole panels of at most `widest_group` vectors. resume: the sums
// start from C. With a function other than ReLU, C must be a plain matrix.
// claim: as for `matmul`, in panels that lie `claim_panel` apart.
KERNEL(skipping_matmul, const float* a, Int a_row, Int a_step, const Bits* marks, Int mark_row, Int mark_word,
       const float* b, Int b_step, Int b_panel, float* c, Int c_row, Int c_panel, Int m, Int n, Int k,
       Int width, Int group, Int resume, float* claim, Int claim_panel, Int by_storing, FINISH_PARAMETERS) {
    for (Int column = 0, panel = 0, columns; column < n; column += columns, panel += group / width) {
        columns = n - column <= widest_last_group * lanes ? n - column : group;
        const Int vectors = (columns + lanes - 1) / lanes;
        void (*multiply)(const MarkedPart&, Int) = nullptr;
        with_constant<2, widest_tile>(width / lanes, [&]<int PerPanel>() {
            with_constant<1, widest_last_group>(
                vectors, [&]<int Vectors>() { multiply = multiply_marked<Vectors, PerPanel>; });
        });
        const Finish finish = FINISH.from(column, panel * c_panel);
        for (Int done = 0; done < k; done += part_depth) {
            multiply({.a = a + done * a_step,
                      .a_row = a_row,
                      .a_step = a_step,
                      .marks = marks + done / marks_in_a_word * mark_word,
                      .mark_row = mark_row,
                      .mark_word = mark_word,
                      .b = b + panel * b_panel + done * b_step,
                      .b_step = b_step,
                      .b_panel = b_panel,
                      .c = c + panel * c_panel,
                      .c_row = c_row,
                      .c_panel = c_panel,
                      .columns = columns,
                      .claim = claim && !done ? claim + panel * claim_panel : nullptr,
                      .claim_panel = claim_panel,
                      .finish = done + part_depth >= k ? finish : finish.unfinished(),
                      .resume = resume || done,
                      .by_storing = by_storing != 0},
                     m);
        }
    }
}

}  // namespace
