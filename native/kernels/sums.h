// Sums along an axis, and the softmax and cross-entropy that are built on them.
#pragma once

#include "functions.h"

namespace {

// What is added up: x, x * (y - centre), or (x - centre)^2.
CHOICES(Term, plain, product, square);

// x, y: (outer, count, inner), with `step` between the counted items. centre, if any: (inner).
// out: (outer, inner), written or added to.
KERNEL(sum, Term term, const float* x, const float* y, const float* centre, float* out, Int outer, Int count,
       Int step, Int inner, Int add) {
    with_constant<0, last_Term>(Int(term), [&]<int T>() {
        const auto value = [&](Int at, Vec middle) {
            if (Term(T) == Term::plain) return load(x + at);
            if (Term(T) == Term::product) return load(x + at) * (load(y + at) - middle);
            return (load(x + at) - middle) * (load(x + at) - middle);
        };
        const auto add_up = [&](Int at, Int items, Int stride, Vec middle) {
            Vec sums[4]{};
            for (; items >= 4; items -= 4, at += 4 * stride) {
                UNROLLED(j, 4) sums[j] += value(at + j * stride, middle);
            }
            for (; items > 0; --items, at += stride) sums[0] += value(at, middle);
            return (sums[0] + sums[1]) + (sums[2] + sums[3]);
        };
        for (Int block = 0; block < outer; ++block, out += inner) {
            const Int origin = block * count * step;
            if (step == 1) {
                const Vec middle = splat(centre ? *centre : 0);
                const Int whole = count / lanes;
                const Vec rest = first(value(origin + whole * lanes, middle), count % lanes);
                *out = (add ? *out : 0) + total(add_up(origin, whole, lanes, middle) + rest)[0];
                continue;
            }
            for (Int i = 0; i < inner; i += lanes) {
                const Vec sums = add_up(origin + i, count, step, centre ? load(centre + i) : Vec{});
                store(out + i, add ? load(out + i) + sums : sums, inner - i);
            }
        }
    });
}

// Writes each row less its largest value. NaN may be missed as the largest, but stays in the row.
INLINE void subtract_largest(const float* x, float* out, Int rows, Int width) {
    const float* end = out + rows * width;
    for (Int row = 0; row < rows; ++row, x += width, out += width) {
        Vec top = splat(-infinity);
        for (Int i = 0; i < width; i += lanes) top = most(top, first(load(x + i), width - i, -infinity));
        top = largest(top);
        for (Int i = 0; i < width; i += lanes) store(out + i, load(x + i) - top, end - (out + i));
    }
}

INLINE Vec row_total(const float* x, Int width) {
    Vec sums{};
    for (Int i = 0; i < width; i += lanes) sums += first(load(x + i), width - i);
    return total(sums);
}

// x, work, out: (rows, width). The exponentials run over all rows at once, however narrow they are.
KERNEL(softmax, const float* x, float* work, float* out, Int rows, Int width) {
    const Int count = rows * width;
    subtract_largest(x, work, rows, width);
    for (Int i = 0; i < count; i += lanes) store(work + i, exponential(load(work + i)), count - i);
    for (Int at = 0; at < count; at += width) {
        const Vec sum = row_total(work + at, width);
        for (Int i = at; i < at + width; i += lanes) store(out + i, load(work + i) / sum, count - i);
    }
}

// logits, target, gradient: (rows, width). loss: (rows). work: rows * (2 * width + 2) numbers.
KERNEL(cross_entropy, const float* logits, const float* target, float* work, float* loss, float* gradient,
       Int rows, Int width) {
    const Int count = rows * width;
    float *shifted = work, *powers = shifted + count, *sums = powers + count, *masses = sums + rows;
    subtract_largest(logits, shifted, rows, width);
    for (Int i = 0; i < count; i += lanes) store(powers + i, exponential(load(shifted + i)), count - i);
    for (Int row = 0, at = 0; row < rows; ++row, at += width) {
        const Vec sum = row_total(powers + at, width), mass = row_total(target + at, width),
                  scale = mass / sum;
        Vec agreement{};
        for (Int i = at; i < at + width; i += lanes) {
            agreement += first(load(target + i) * load(shifted + i), at + width - i);
            store(gradient + i, load(powers + i) * scale - load(target + i), count - i);
        }
        sums[row] = sum[0], masses[row] = mass[0], loss[row] = total(agreement)[0];
    }
    for (Int i = 0; i < rows; i += lanes) {
        store(loss + i, load(masses + i) * logarithm(load(sums + i)) - load(loss + i), rows - i);
    }
}

// The largest absolute value, or NaN if there is one. It reads no further than `count`.
float magnitude(const float* values, Int count) {
    // Without the sign bit, floats order as integers do, and NaN comes last.
    Ints top{};
    Int i = 0;
    for (; i + lanes <= count; i += lanes) top = most(top, Ints(absolute(load(values + i))));
    for (; i < count; ++i) top = most(top, Ints(absolute(splat(values[i]))));
    return across(Vec(top), [](Vec a, Vec b) { return Vec(most(Ints(a), Ints(b))); })[0];
}

}  // namespace
