// Sums along an axis, and the softmax and cross-entropy that are built on them.
#pragma once

#include "functions.h"

namespace {

// What is added up: x, x * (y - centre), or (x - centre)^2.
CHOICES(Term, plain, product, square);

// x, y: (outer, count, inner), with `step` between the counted items. centre, if any: (inner),
// or one such for each of `outer`, `centre_step` apart.
// out: (outer, inner), written or added to.
KERNEL(sum, Term term, const float* x, const float* y, const float* centre, Int centre_step, float* out,
       Int outer, Int count, Int step, Int inner, Int add) {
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
                const Vec middle = splat(centre ? centre[block * centre_step] : 0);
                const Int whole = count / lanes;
                const Vec rest = first(value(origin + whole * lanes, middle), count % lanes);
                *out = (add ? *out : 0) + total(add_up(origin, whole, lanes, middle) + rest)[0];
                continue;
            }
            const float* middles = centre ? centre + block * centre_step : nullptr;
            // Several vectors of each row at once, so that memory is read in order.
            for (Int i = 0, vectors; i < inner; i += vectors * lanes) {
                vectors = least<Int>((inner - i + lanes - 1) / lanes, 4);
                with_constant<1, 4>(vectors, [&]<int Vectors>() {
                    Vec middle[Vectors], even[Vectors]{}, odd[Vectors]{};
                    UNROLLED(v, Vectors) middle[v] = middles ? load(middles + i + v * lanes) : Vec{};
                    Int at = origin + i, items = count;
                    for (; items >= 2; items -= 2, at += 2 * step) {
                        UNROLLED(v, Vectors) even[v] += value(at + v * lanes, middle[v]);
                        UNROLLED(v, Vectors) odd[v] += value(at + step + v * lanes, middle[v]);
                    }
                    UNROLLED(v, Vectors) {
                        const Int column = i + v * lanes;
                        const Vec sums =
                            (items ? even[v] + value(at + v * lanes, middle[v]) : even[v]) + odd[v];
                        store(out + column, add ? load(out + column) + sums : sums, inner - column);
                    }
                });
            }
        }
    });
}

// Joins `term(i)` over a row, in four chains. Past the row's end a term counts as `neutral`.
template <class Term, class Join>
INLINE Vec along(Int width, float neutral, Term term, Join join) {
    Vec chains[4] = {splat(neutral), splat(neutral), splat(neutral), splat(neutral)};
    Int i = 0;
    for (; i + 4 * lanes <= width; i += 4 * lanes)
        UNROLLED(j, 4) chains[j] = join(chains[j], term(i + j * lanes));
    for (; i < width; i += lanes) chains[0] = join(chains[0], first(term(i), width - i, neutral));
    return across(join(join(chains[0], chains[1]), join(chains[2], chains[3])), join);
}

template <class Term>
INLINE Vec total_along(Int width, Term term) {
    return along(width, 0, term, [](Vec a, Vec b) { return a + b; });
}

INLINE Vec row_total(const float* x, Int width) {
    return total_along(width, [=](Int i) { return load(x + i); });
}

// Writes each row less its largest value. NaN may be missed as the largest, but stays in the row.
INLINE void subtract_largest(const float* x, float* out, Int rows, Int width) {
    const float* end = out + rows * width;
    for (Int row = 0; row < rows; ++row, x += width, out += width) {
        const Vec top = along(
            width, -infinity, [=](Int i) { return load(x + i); }, [](Vec a, Vec b) { return most(a, b); });
        for (Int i = 0; i < width; i += lanes) store(out + i, load(x + i) - top, end - (out + i));
    }
}

// x, out: (rows, width). work: as much for `run` rows, which it takes at a time so that they stay in the L1
// cache. The exponentials run over all of those at once, however narrow they are.
KERNEL(softmax, const float* x, float* work, float* out, Int rows, Int width, Int run) {
    for (; rows > 0; rows -= run, x += run * width, out += run * width) {
        const Int count = least(rows, run) * width;
        subtract_largest(x, work, least(rows, run), width);
        for (Int i = 0; i < count; i += lanes) store(work + i, exponential(load(work + i)), count - i);
        for (Int at = 0; at < count; at += width) {
            const Vec share = 1 / row_total(work + at, width);
            for (Int i = at; i < at + width; i += lanes) store(out + i, load(work + i) * share, count - i);
        }
    }
}

// logits, target, gradient: (rows, width). loss: (rows). work: run * (2 * width + 2) numbers.
KERNEL(cross_entropy, const float* logits, const float* target, float* work, float* loss, float* gradient,
       Int rows, Int width, Int run) {
    float *shifted = work, *powers = shifted + run * width, *sums = powers + run * width,
          *masses = sums + run;
    for (; rows > 0;
         rows -= run, loss += run, logits += run * width, target += run * width, gradient += run * width) {
        const Int some = least(rows, run), count = some * width;
        subtract_largest(logits, shifted, some, width);
        for (Int i = 0; i < count; i += lanes) store(powers + i, exponential(load(shifted + i)), count - i);
        for (Int row = 0, at = 0; row < some; ++row, at += width) {
            const Vec sum = row_total(powers + at, width), mass = row_total(target + at, width),
                      scale = mass / sum;
            const Vec agreement = total_along(width, [=](Int i) {
                const Vec wanted = load(target + at + i);
                store(gradient + at + i, load(powers + at + i) * scale - wanted, count - at - i);
                return wanted * load(shifted + at + i);
            });
            sums[row] = sum[0], masses[row] = mass[0], loss[row] = agreement[0];
        }
        for (Int i = 0; i < some; i += lanes) {
            store(loss + i, load(masses + i) * logarithm(load(sums + i)) - load(loss + i), some - i);
        }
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
