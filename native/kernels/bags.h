// Bags of (code, weight) entries: their sums of a table's rows, and steps that change only those rows.
//
// For a step, the batch's entries are sorted into bins by their codes. A task then takes one bin, so no two
// tasks share a row, and each row's gradient is added up in the batch's order.
#pragma once

#include "movement.h"
#include "update.h"

namespace {

// Where one example's first code and first weight lie, in bytes from some base, and how many it has.
struct Span {
    Int codes, weights, count;
};

// Steps are in bytes. Codes are int32 if `whole`, else float32. With a weight_step of 0 all weights are 1.
struct Bags {
    const char* base;
    Int code_step, weight_step, whole, vocabulary;

    // Calls visit(place, code, weight) for each entry whose code is in the table and whose weight is not 0.
    template <class Visit>
    INLINE void each(Span span, Visit&& visit) const {
        static constexpr float one = 1;
        Int code_at = Int(base) + span.codes, weight_at = weight_step ? Int(base) + span.weights : Int(&one);
        const auto run = [&]<class Code, class Wide>() __attribute__((always_inline)) {
            const Wide end = Wide(vocabulary);
            for (Int i = 0; i < span.count; ++i, code_at += code_step, weight_at += weight_step) {
                const Wide code = *reinterpret_cast<const Code*>(code_at);
                const float weight = *reinterpret_cast<const float*>(weight_at);
                if (__builtin_expect(code >= 0 && code < end && __builtin_bit_cast(Bits, weight) << 1, 1))
                    visit(i, Int(code), weight);
            }
        };
        whole ? run.template operator()<Offset, Int>() : run.template operator()<float, double>();
    }
};

// N numbers of a row. A whole vector would reach into further cache lines of a narrow table.
template <int N>
struct Piece {
    typedef float Numbers __attribute__((vector_size(4 * N), aligned(4)));
};

template <>
struct Piece<1> {
    using Numbers = float;
};

template <int N>
INLINE typename Piece<N>::Numbers piece_at(const float* from) {
    typename Piece<N>::Numbers numbers;
    __builtin_memcpy(&numbers, from, 4 * N);
    return numbers;
}

// Calls `body.template operator()<N>()` for the largest power of two N that fits in `width` and in a vector.
template <class Body>
INLINE void with_piece(Int width, Body&& body) {
    with_constant<0, __builtin_ctz(lanes)>(63 - __builtin_clzll(least<Int>(width, lanes)),
                                           [&]<int Power>() { body.template operator()<1 << Power>(); });
}

// The last piece overlaps the one before, so nothing outside the row is touched.
template <int N>
INLINE void copy_row(const float* from, float* to, Int width) {
    for (Int i = 0; i + N < width; i += N) __builtin_memcpy(to + i, from + i, 4 * N);
    __builtin_memcpy(to + width - N, from + width - N, 4 * N);
}

// spans (rows) gets the rows `order` of the caller's spans, which lie `stride` bytes apart.
KERNEL(gather_spans, const char* data, Int stride, const Bits* order, Span* spans, Int rows) {
    for (Int row = 0; row < rows; ++row)
        __builtin_memcpy(spans + row, data + order[row] * stride, sizeof(Span));
}

// The spans of padded examples of `size` numbers. Each has `steps` steps, or its `lengths`, of `per_step`
// entries.
KERNEL(padded_spans, const float* lengths, Span* spans, Int rows, Int size, Int steps, Int per_step) {
    for (Int row = 0; row < rows; ++row) {
        const Int length = !lengths ? steps : lengths[row] > 0 ? Int(least<double>(steps, lengths[row])) : 0;
        spans[row] = {4 * row * size, 4 * row * size + 4, length * per_step};
    }
}

template <int N, int Count>
__attribute__((noinline)) void bag_strip(const Bags bags, const Span* spans, Int rows, const float* table,
                                         Int stride, Int width, float* out, Int out_width) {
    for (Int row = 0; row < rows; ++row, out += out_width) {
        typename Piece<N>::Numbers sums[Count] = {};
        bags.each(spans[row], [&](Int, Int code, float weight) __attribute__((always_inline)) {
            UNROLLED(i, Count) sums[i] += weight * piece_at<N>(table + code * stride + i * N);
        });
        float numbers[Count * N + lanes] = {};
        UNROLLED(i, Count) {
            const auto sum = sums[i];
            __builtin_memcpy(numbers + i * N, &sum, 4 * N);
        }
        copy_run(numbers, out, width);
    }
}

// table: (vocabulary, width), its rows `stride` apart. out: (rows, width), its rows `out_width` apart.
KERNEL(bag, const char* base, Int code_step, Int weight_step, Int whole, Int vocabulary, const Span* spans,
       Int rows, const float* table, Int stride, Int width, float* out, Int out_width) {
    const Bags bags{base, code_step, weight_step, whole, vocabulary};
    if (width <= lanes / 2) {
        return with_piece(2 * width - 1, [&]<int N>() {
            bag_strip<N, 1>(bags, spans, rows, table, stride, width, out, out_width);
        });
    }
    for (Int left = 0; left < width; left += 8 * lanes) {
        const Int strip = least<Int>(width - left, 8 * lanes);
        with_constant<1, 8>((strip + lanes - 1) / lanes, [&]<int Count>() {
            bag_strip<lanes, Count>(bags, spans, rows, table + left, stride, strip, out + left, out_width);
        });
    }
}

// Adds each entry's weight at its code in out (rows, vocabulary).
KERNEL(scatter_entries, const char* base, Int code_step, Int weight_step, Int whole, Int vocabulary,
       const Span* spans, Int rows, float* out) {
    const Bags bags{base, code_step, weight_step, whole, vocabulary};
    for (Int row = 0; row < rows; ++row, out += vocabulary)
        bags.each(spans[row], [&](Int, Int code, float weight) { out[code] += weight; });
}

// place: the code without the bits that name its bin. source: the row of the gradient that it takes.
struct Binned {
    Bits place, source;
    float weight;
};

constexpr int most_bins = 32;

// Sorts one pass's entries into 2**bin_bits bins, by the bits of their codes above the lowest `low_bits`.
// It takes its room in `binned` from `taken`, which starts at 0; where that lies changes no result.
// bounds: (rows, bins + 2), of which the first row gets the number of rows, then where each bin starts and
// ends. An entry's source is its example, counted from `first_row`; or, if examples have `places`, its own
// place.
KERNEL(bin_entries, const char* base, Int code_step, Int weight_step, Int whole, Int vocabulary,
       const Span* spans, Int rows, Int first_row, Int places, Int low_bits, Int bin_bits, Bits* taken,
       Binned* binned, Bits* bounds) {
    const Bags bags{base, code_step, weight_step, whole, vocabulary};
    const Int last_bin = (1 << bin_bits) - 1, low = (1 << low_bits) - 1, own = places > 0;
    Bits next[most_bins] = {}, count = 0;
    for (Int row = 0; row < rows; ++row)
        bags.each(spans[row], [&](Int, Int code, float) { ++next[code >> low_bits & last_bin]; });
    for (Int bin = 0; bin <= last_bin; ++bin) count += next[bin];
    bounds[0] = Bits(rows), bounds[1] = __atomic_fetch_add(taken, count, __ATOMIC_RELAXED);
    for (Int bin = 0; bin <= last_bin; ++bin)
        bounds[bin + 2] = bounds[bin + 1] + next[bin], next[bin] = bounds[bin + 1];
    for (Int row = 0; row < rows; ++row) {
        const Int source = (first_row + row) * most<Int>(places, 1);
        bags.each(spans[row], [&](Int i, Int code, float weight) __attribute__((always_inline)) {
            const Bits place = Bits((code >> bin_bits & ~low) | (code & low));
            binned[next[code >> low_bits & last_bin]++] = {place, Bits(source + own * i), weight};
        });
    }
}

template <class Visit>
INLINE void each_in_bin(const Binned* binned, const Bits* bounds, Int rows, Int bin_bits, Int bin,
                        Visit&& visit) {
    for (Int row = 0; row < rows;) {
        const Bits* pass = bounds + row * ((1 << bin_bits) + 2);
        for (const Binned *entry = binned + pass[bin + 1], *end = binned + pass[bin + 2]; entry < end;
             ++entry)
            visit(Binned(*entry));
        row += pass[0];
    }
}

// used gets how many distinct codes a bin has, then those codes. numbers gets, by place, where each is
// listed.
KERNEL(list_used, const Binned* binned, const Bits* bounds, Int rows, Int low_bits, Int bin_bits, Int bin,
       Bits* numbers, Bits* used) {
    const Bits low = (1u << low_bits) - 1;
    Bits count = 0, *codes = used + 1;
    each_in_bin(binned, bounds, rows, bin_bits, bin, [&](Binned entry) { numbers[entry.place] = ~0u; });
    each_in_bin(binned, bounds, rows, bin_bits, bin, [&](Binned entry) {
        const Bits before = numbers[entry.place];
        numbers[entry.place] = least(before, count), codes[count] = entry.place;
        count += before >> 31;
    });
    for (Bits i = 0; i < count; ++i)
        codes[i] = (codes[i] & ~low) << bin_bits | Bits(bin) << low_bits | (codes[i] & low);
    used[0] = count;
}

// gradient (used codes, width) gets the weighted sums of the rows of g, which lie `g_width` apart.
// squares: if any, is given the sum of the gradient's squares.
KERNEL(sum_used, const Binned* binned, const Bits* bounds, Int rows, Int bin_bits, Int bin,
       const Bits* numbers, const Bits* used, const float* g, Int g_width, Int width, float* gradient,
       float* squares) {
    const Int count = used[0] * width;
    fill(0, gradient, count);
    with_piece(width, [&]<int N>() {
        const Int last = width - N, stride = g_width;
        const Bits* const listed = numbers;
        const float* const sources = g;
        float* const sums = gradient;
        each_in_bin(binned, bounds, rows, bin_bits, bin, [=](Binned entry) __attribute__((always_inline)) {
            const float* from = sources + entry.source * stride;
            float* to = sums + listed[entry.place] * (last + N);
            const auto end = piece_at<N>(to + last) + entry.weight * piece_at<N>(from + last);
            for (Int i = 0; i < last; i += N) {
                const auto sum = piece_at<N>(to + i) + entry.weight * piece_at<N>(from + i);
                __builtin_memcpy(to + i, &sum, 4 * N);
            }
            __builtin_memcpy(to + last, &end, 4 * N);
        });
    });
    if (!squares) return;
    Vec sum{};
    for (Int i = 0; i < count; i += lanes) {
        const Vec v = first(load(gradient + i), count - i);
        sum += v * v;
    }
    *squares = total(sum)[0];
}

template <int N, bool Back>
__attribute__((noinline)) void move_rows(float* table, Int stride, const Bits* codes, Int rows, Int width,
                                         float* packed, Int coming) {
    for (Int row = 0; row < rows; ++row, packed += width) {
        float* own = table + codes[row] * stride;
        Back ? copy_row<N>(packed, own, width) : copy_row<N>(own, packed, width);
        if (row < coming) {
            const float* next = table + codes[rows + row] * stride;
            for (Int i = 0; i < width - 1; i += 16) __builtin_prefetch(next + i, 1);
            __builtin_prefetch(next + width - 1, 1);
        }
    }
}

// As `update`, for the `used` rows of a table, which lie `stride` apart. `block` rows at a time are packed
// into work, which has room for each of the four arrays, padded to whole cache lines.
KERNEL(update_used, Updater updater, float* weights, float* moment0, float* moment1, float* moment2,
       Int stride, Int width, const Bits* used, const float* gradient, float* work, Int block,
       const float* coefficients, float keep1, float take1, float keep2, float take2, const float* scale,
       float limit, float l1, float l2, float weight_decay, float* penalty) {
    float* const tables[] = {weights, moment0, moment1, moment2};
    const Int room = (block * width + 15) / 16 * 16, count = used[0];
    float score = 0;
    for (Int done = 0; done < count; done += block) {
        const Int rows = least(block, count - done), size = rows * width;
        const auto move = [&]<bool Back>(Int coming) {
            for (int i = 0; i < 4 && tables[i]; ++i) {
                if (!Back) store(work + i * room + (size - 1) / lanes * lanes, Vec{});
                with_piece(width, [&]<int N>() {
                    move_rows<N, Back>(tables[i], stride, used + 1 + done, rows, width, work + i * room,
                                       coming);
                });
            }
        };
        float part;
        move.operator()<false>(count - done - rows);
        update(updater, work, work + room, work + 2 * room, work + 3 * room, gradient + done * width, 1, 0,
               size, coefficients, keep1, take1, keep2, take2, scale, limit, l1, l2, weight_decay, &part);
        move.operator()<true>(0);
        score += part;
    }
    if (penalty) *penalty = score;
}

}  // namespace
