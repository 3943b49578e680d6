// Bags of (code, weight) entries: their sums of a table's rows, and the gradients of those rows.
//
// For a step, the batch's entries are sorted into bins by their codes. A task then takes one bin, so no two
// tasks share a row, and each row's gradient is added up in the batch's order.
#pragma once

#include "movement.h"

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
        constexpr Bits minus_zero = 1u << 31;
        Int code_at = Int(base) + span.codes, weight_at = weight_step ? Int(base) + span.weights : Int(&one);
        // Floats from 0 up are in the order of their bits, and all others come after them.
        const float bound = float(vocabulary);
        const Bits end =
            whole ? Bits(vocabulary) : __builtin_bit_cast(Bits, bound) + (Int(bound) < vocabulary);
        const auto run = [&]<class Code>() __attribute__((always_inline)) {
            for (Int i = 0; i < span.count; ++i, code_at += code_step, weight_at += weight_step) {
                const Bits bits = *reinterpret_cast<const Bits*>(code_at);
                if (__builtin_expect(bits >= end, 0) && (whole || bits != minus_zero)) continue;
                if (__builtin_expect(*reinterpret_cast<const Bits*>(weight_at) << 1 == 0, 0)) continue;
                visit(i, Int(*reinterpret_cast<const Code*>(code_at)),
                      *reinterpret_cast<const float*>(weight_at));
            }
        };
        whole ? run.template operator()<Bits>() : run.template operator()<float>();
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

// Not by memcpy: for AVX2, GCC copies in halves through the stack, and each whole load then waits for those.
template <int N>
struct __attribute__((packed, may_alias)) PieceInMemory {
    typename Piece<N>::Numbers numbers;
};

template <int N>
INLINE typename Piece<N>::Numbers piece_at(const float* from) {
    return reinterpret_cast<const PieceInMemory<N>*>(from)->numbers;
}

template <int N>
INLINE void put_piece(float* to, typename Piece<N>::Numbers numbers) {
    reinterpret_cast<PieceInMemory<N>*>(to)->numbers = numbers;
}

// Calls `body.template operator()<N>()` for the largest power of two N that fits in `width` and in a vector.
template <class Body>
INLINE void with_piece(Int width, Body&& body) {
    with_constant<0, __builtin_ctz(lanes)>(63 - __builtin_clzll(least<Int>(width, lanes)),
                                           [&]<int Power>() { body.template operator()<1 << Power>(); });
}

// For a width from N to below 2 * N. The two pieces overlap, so nothing outside the row is touched.
template <int N>
INLINE void copy_row(const float* from, float* to, Int width) {
    put_piece<N>(to, piece_at<N>(from));
    if (width > N) put_piece<N>(to + width - N, piece_at<N>(from + width - N));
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
        UNROLLED(i, Count) put_piece<N>(numbers + i * N, sums[i]);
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
    for (Int row = 0; row < rows; ++row) {
        if (bin_bits == 0)
            next[0] += Bits(spans[row].count);
        else
            bags.each(spans[row], [&](Int, Int code, float) { ++next[code >> low_bits & last_bin]; });
    }
    for (Int bin = 0; bin <= last_bin; ++bin) count += next[bin];
    bounds[0] = Bits(rows), bounds[1] = __atomic_fetch_add(taken, count, __ATOMIC_RELAXED);
    for (Int bin = 0; bin <= last_bin; ++bin)
        bounds[bin + 2] = bounds[bin + 1] + next[bin], next[bin] = bounds[bin + 1];
    const auto sort = [&](auto&& put) __attribute__((always_inline)) {
        for (Int row = 0; row < rows; ++row) {
            const Int source = (first_row + row) * most<Int>(places, 1);
            bags.each(spans[row], [&](Int i, Int code, float weight) __attribute__((always_inline)) {
                put(code, Bits(source + own * i), weight);
            });
        }
    };
    if (bin_bits) {
        return sort([&](Int code, Bits source, float weight) {
            const Bits place = Bits((code >> bin_bits & ~low) | (code & low));
            binned[next[code >> low_bits & last_bin]++] = {place, source, weight};
        });
    }
    Binned* end = binned + next[0];
    sort([&](Int code, Bits source, float weight) { *end++ = {Bits(code), source, weight}; });
    bounds[2] = Bits(end - binned);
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
            for (Int i = 0; i < last; i += N)
                put_piece<N>(to + i, piece_at<N>(to + i) + entry.weight * piece_at<N>(from + i));
            put_piece<N>(to + last, end);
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

}  // namespace
