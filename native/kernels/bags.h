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

// For a width from N to below 2 * N. The two pieces overlap, so nothing outside the row is touched.
template <int N>
INLINE void copy_row(const float* from, float* to, Int width) {
    __builtin_memcpy(to, from, 4 * N);
    if (width > N) __builtin_memcpy(to + width - N, from + width - N, 4 * N);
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

// A table counts its own steps. The count wraps around where float32 would stop telling one from the next.
constexpr float clock_period = 1 << 24;

INLINE float next_time(float time) { return time + 1 < clock_period ? time + 1 : 0; }

KERNEL(tick, float* clock) { *clock = next_time(*clock); }

// idle (used codes) gets how many steps each row has missed, and last_use (vocabulary) the time after this
// one.
KERNEL(count_idle, const Bits* used, const float* clock, float* last_use, float* idle) {
    const float now = *clock, next = next_time(now);
    for (Int i = 0, count = used[0]; i < count; ++i) {
        const float missed = now - last_use[used[i + 1]];
        idle[i] = missed < 0 ? most(missed + clock_period, 0.f) : missed, last_use[used[i + 1]] = next;
    }
}

constexpr int moment_count(Updater updater) {
    constexpr int counts[] = {0, 1, 2, 2, 2, 3, 1, 1, 2};
    return counts[int(updater)];
}

// Rows that are updated where they lie. Row i starts at `codes[i] * stride`, and its gradient at `i * width`.
// idle: the steps that each row has missed or, if `packed`, each number; none where they change nothing.
struct UsedRows {
    float* weights;
    const Bits* codes;
    const float *gradient, *idle;
    Int count, stride, width;
    bool packed;
};

// The usual step, and then at once those that a row has missed: its momentum runs on and the penalties shrink
// it, the latter implicitly, so that no number of them can overshoot. Returns the rows' part of the score.
template <Updater U, bool Extras>
__attribute__((noinline)) float update_rows(const Step& given, const Penalties& given_penalties,
                                            const UsedRows& given_rows) {
    using enum Updater;
    constexpr int moments = moment_count(U);
    constexpr bool coasts = U >= nesterovs && U <= amsgrad, forgets = U >= adam && U != ada_grad;
    constexpr int square = coasts && moments > 1;
    const Step step = given;
    const Penalties p = given_penalties;
    const UsedRows rows = given_rows;
    const Vec log1 = logarithm(splat(step.keep1 > 0 ? step.keep1 : 1)),
              log2 = logarithm(splat(most(step.keep2, 1e-30f)));
    const float coasting = step.keep1 / step.take1;
    Vec score{}, idle{}, kept1, kept2;
    const auto miss = [&](Vec steps) __attribute__((always_inline)) {
        idle = steps, kept1 = exponential(steps * log1), kept2 = exponential(steps * log2);
    };
    const auto one = [&](Int at, const float* gradient, Int room) __attribute__((always_inline)) {
        Vec w = load(rows.weights + at), g = load(gradient), m[3] = {};
        UNROLLED(i, moments) m[i] = load(step.moments[i] + at);
        if (forgets) m[square] *= kept2;
        if (U == ada_delta) m[1] *= kept2;
        if (Extras) {
            g = clamp(g * p.factor, -p.bound, p.bound) + p.l1 * sign(w) + p.l2 * w;
            score += first((idle + 1) * (p.l1 * absolute(w) + p.half_squares * w * w), room);
            w -= p.decay * w;
        }
        w -= step.change(U, g, [&](int i) { return m[i]; }, [&](int i, Vec v) { return m[i] = v; });
        // How far a gradient of 1 takes a weight in the end.
        const Vec reach = U == sgd         ? splat(step.rate)
                          : U == nesterovs ? splat(step.rate / step.take1)
                          : U == ada_max   ? step.rate / m[1]
                          : U == ada_delta ? step.rate * root((m[1] + step.eps) / (m[0] + step.eps))
                                           : step.rate / (root(m[U == amsgrad ? 2 : square]) + step.eps);
        if (coasts) {
            const Vec rest = m[0] * (coasting * (1 - kept1));
            w -= U == nesterovs ? -step.keep1 * rest : U == nadam ? step.keep1 * rest * reach : rest * reach;
            m[0] *= kept1;
        }
        if (Extras) {
            const Vec bound = idle * (reach * p.l1);
            w = (w - least(most(w, -bound), bound)) / (1 + idle * (reach * p.l2 + p.decay));
        }
        store(rows.weights + at, w, room);
        UNROLLED(i, moments) store(step.moments[i] + at, m[i], room);
    };
    miss(Vec{});
    for (Int row = 0; row < rows.count; ++row) {
        constexpr Int ahead = 6;
        const Int at = rows.codes[row] * rows.stride,
                  coming = rows.codes[least(row + ahead, rows.count - 1)] * rows.stride;
        const auto fetch = [&](Int i) __attribute__((always_inline)) {
            __builtin_prefetch(rows.weights + coming + i, 1);
            UNROLLED(moment, moments) __builtin_prefetch(step.moments[moment] + coming + i, 1);
        };
        if (rows.idle && !rows.packed) miss(splat(rows.idle[row]));
        for (Int i = 0; i < rows.width; i += lanes) {
            if (rows.idle && rows.packed) miss(load(rows.idle + i));
            fetch(i), one(at + i, rows.gradient + row * rows.width + i, rows.width - i);
        }
        fetch(rows.width - 1);
    }
    return total(score)[0];
}

// As `update`, for the `used` rows of a table, which lie `stride` apart. idle: if any, from `count_idle`.
KERNEL(update_used, Updater updater, float* weights, float* moment0, float* moment1, float* moment2,
       Int stride, Int width, const Bits* used, const float* gradient, const float* idle,
       const float* coefficients, float keep1, float take1, float keep2, float take2, const float* scale,
       float limit, float l1, float l2, float weight_decay, float* penalty) {
    Step step{coefficients[1], coefficients[2], keep1, take1, keep2, take2, {moment0, moment1, moment2}};
    const Penalties penalties = Penalties::of(scale, limit, l1, l2, weight_decay, coefficients[0]);
    const bool extras = scale || limit > 0 || l1 > 0 || l2 > 0 || weight_decay > 0;
    float (*run)(const Step&, const Penalties&, const UsedRows&) = nullptr;
    with_constant<0, last_Updater>(Int(updater), [&]<int U>() {
        run = extras ? update_rows<Updater(U), true> : update_rows<Updater(U), false>;
    });
    const Int count = used[0], arrays = 1 + moment_count(updater);
    float score = 0;
    if (width > lanes / 2) {
        score = run(step, penalties, {weights, used + 1, gradient, idle, count, stride, width, false});
    } else {
        // Narrow rows are packed side by side, so as to fill the vectors.
        constexpr Int room = 256;
        alignas(64) float packed[5][room + lanes] = {};
        float* const tables[] = {weights, moment0, moment1, moment2};
        UNROLLED(i, 3) step.moments[i] = packed[i + 1];
        for (Int done = 0; done < count; done += room / width) {
            const Int rows = least(room / width, count - done);
            const Bits *codes = used + 1 + done, origin = 0;
            with_piece(width, [&]<int N>() {
                for (Int i = 0; i < arrays; ++i) {
                    for (Int row = 0; row < rows; ++row)
                        copy_row<N>(tables[i] + codes[row] * stride, packed[i] + row * width, width);
                }
                for (Int row = 0; idle && row < rows; ++row)
                    store(packed[4] + row * width, splat(idle[done + row]));
                const float* missed = idle ? packed[4] : nullptr;
                score += run(step, penalties,
                             {packed[0], &origin, gradient + done * width, missed, 1, 0, rows * width, true});
                for (Int i = 0; i < arrays; ++i) {
                    for (Int row = 0; row < rows; ++row)
                        copy_row<N>(packed[i] + row * width, tables[i] + codes[row] * stride, width);
                }
            });
        }
    }
    if (penalty) *penalty = score;
}

}  // namespace
