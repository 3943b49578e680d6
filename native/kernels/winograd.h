// The transforms of Winograd's convolution, F(m, r), which takes m + r - 1 products for m outputs of r taps:
//     y = V' ((V w) * (B x))
// V evaluates a polynomial of r or m coefficients at 0, at pairs of points +-p, and at infinity. B
// interpolates. The weight's gradient is the same with w and y in each other's places. A square has 6 points
// each way; a line has 8, since its errors are not squared.
//
// An image has `tiles` blocks of pixels. `places` lists where each block's pixels begin, or -1 outside the
// image. Transformed, a block's points lie `point_step` apart in whole vectors, and blocks `tile_step` apart.
#pragma once

#include "finish.h"

namespace {

template <int Points>
struct Polynomials {
    static constexpr int pairs = Points / 2 - 1;
    // For pair k: the powers of p, and the Lagrange polynomial that is 1 at p. Those of -p differ in the odd
    // signs.
    float powers[pairs][Points]{}, lagrange[pairs][Points]{};
    float vanishing[Points]{}, at_zero[Points]{};  // the product of all (x * x - p * p), and that scaled

    constexpr Polynomials() {
        // These points give the least rounding error.
        const double of_six[] = {0.625, 1.5, 0}, of_eight[] = {0.5, 1, 2},
                     *p = Points == 6 ? of_six : of_eight;
        for (int k = 0; k <= pairs; ++k) {
            double product[Points]{1}, scale = 1, power = 1;
            const double at = k < pairs ? p[k] : 0;
            const auto times = [&](double root) {
                for (int j = Points - 1; j >= 0; --j)
                    product[j] = (j ? product[j - 1] : 0) - root * product[j];
                scale *= at - root;
            };
            for (int other = 0; other < pairs; ++other) {
                times(-p[other]);
                times(other == k ? 0 : p[other]);
            }
            for (int j = 0; j < Points; ++j, power *= at) {
                (k < pairs ? powers[k] : vanishing)[j] = float(k < pairs ? power : product[j]);
                (k < pairs ? lagrange[k] : at_zero)[j] = float(product[j] / scale);
            }
        }
    }
};

template <int Points>
constexpr Polynomials<Points> polynomials;

// The sum of factors[j] * x[j + Shift] over every other j from First to before End.
template <int First, int End, int Shift = 0>
INLINE Vec every_other_term(const float* factors, const Vec* x) {
    Vec sum = factors[First] * x[First + Shift];
    UNROLLED(j, End)
        if (j > First && (j - First) % 2 == 0) sum = multiply_add(splat(factors[j]), x[j + Shift], sum);
    return sum;
}

// From `Size` numbers to `Points`: by B if those are equal, or else by V.
template <int Points, int Size>
INLINE void to_points(const Vec* x, Vec* out) {
    constexpr auto& t = polynomials<Points>;
    constexpr bool is_b = Size == Points;
    out[0] = is_b ? every_other_term<0, Size - 1>(t.at_zero, x) : x[0];
    out[Points - 1] = is_b ? every_other_term<0, Size - 1, 1>(t.vanishing, x) : x[Size - 1];
    UNROLLED(k, t.pairs) {
        const float* factors = is_b ? t.lagrange[k] : t.powers[k];
        const Vec even = every_other_term<2 * is_b, Size - is_b>(factors, x);
        const Vec odd = every_other_term<1, Size - is_b>(factors, x);
        out[2 * k + 1] = even + odd, out[2 * k + 2] = even - odd;
    }
}

// From `Points` numbers to `Size`, by the transpose of V.
template <int Points, int Size>
INLINE void from_points(const Vec* x, Vec* out) {
    constexpr auto& t = polynomials<Points>;
    UNROLLED(j, Size) {
        UNROLLED(k, t.pairs) {
            const Vec both = j % 2 ? x[2 * k + 1] - x[2 * k + 2] : x[2 * k + 1] + x[2 * k + 2];
            out[j] = k ? multiply_add(splat(t.powers[k][j]), both, out[j]) : t.powers[k][j] * both;
        }
    }
    out[0] += x[0], out[Size - 1] += x[Points - 1];
}

// Transforms each column of a block, and in a square then each row. `put` is given a row, or the whole line.
template <bool Square, int From, int To, auto Transform, class Get, class Put>
INLINE void transform_block(Get get, Put put) {
    constexpr int breadth = Square ? From : 1;
    Vec columns[breadth][To];
    UNROLLED(j, breadth) {
        Vec column[From];
        UNROLLED(i, From) column[i] = get(i * breadth + j);
        Transform(column, columns[j]);
    }
    if constexpr (!Square) put(0, columns[0]);
    if constexpr (Square) {
        UNROLLED(i, To) {
            Vec row[From], result[To];
            UNROLLED(j, From) row[j] = columns[j][i];
            Transform(row, result);
            put(i * To, result);
        }
    }
}

template <class Body>
INLINE void with_block(Int square, Int size, Body body) {
    if (square)
        return with_constant<2, 6>(size, [&]<int Size>() { body.template operator()<true, 6, Size>(); });
    with_constant<2, 8>(size, [&]<int Size>() { body.template operator()<false, 8, Size>(); });
}

// Transforms blocks of `size` pixels, or `size` by `size` if `square`. The images lie `image_size` apart.
KERNEL(into_tiles, const float* x, Int images, Int image_size, const Offset* places, Int tiles, Int channels,
       Int square, Int size, float* out, Int tile_step, Int point_step) {
    with_block(square, size, [=]<bool Square, int Points, int Size>() __attribute__((noinline)) {
        float* tile = out;
        for (Int image = 0; image < images; ++image) {
            const Offset* at = places;
            for (Int t = 0; t < tiles; ++t, at += Square ? Size * Size : Size, tile += tile_step) {
                for (Int i = 0; i < channels; i += lanes) {
                    const float* from = x + image * image_size + i;
                    float* to = tile + i;
                    transform_block<Square, Size, Points, to_points<Points, Size>>(
                        [&](int pixel) { return at[pixel] < 0 ? Vec{} : load(from + at[pixel]); },
                        [&](int, const Vec* row) __attribute__((always_inline)) {
                            UNROLLED(j, Points) store(to, row[j]), to += point_step;
                        });
                }
            }
        }
    });
}

// A bit for each pixel of a block at which a window begins that has a number other than 0. For each phase,
// `places` has the block's pixels, and `taps` is negative where the window has none.
std::uint64_t occupied_windows(const float* x, const Offset* places, Int channels, Int phases,
                               const Offset* taps, Int points, Int size, bool square) {
    const Int pixels = square ? points * points : points, area = square ? size * size : size;
    std::uint64_t windows = 0;
    for (; phases > 0; --phases, places += pixels, taps += area) {
        std::uint64_t bits = 0;
        for (Int i = 0; i < pixels; ++i)
            bits |= std::uint64_t(places[i] >= 0 && any_nonzero(x + places[i], channels)) << i;
        for (Int i = 0; i < area; ++i)
            if (taps[i] >= 0) windows |= bits >> (i / size * points + i % size);
    }
    return windows;
}

// The other way, and then finished. add: in place of `added`, the result adds to what `out` holds.
// source: the convolution's input, as `into_tiles` was given it. With that, a window of nothing but zeros
// gives exactly 0 while a bias is 0, as it is before the first update. Rounding errors would open the ReLU
// there.
KERNEL(from_tiles, const float* x, Int tile_step, Int point_step, Int square, Int size, float* out,
       Int images, Int image_size, const Offset* places, Int tiles, Int channels, Int add,
       const float* source, Int source_size, const Offset* source_places, Int source_channels, Int phases,
       const Offset* taps, FINISH_PARAMETERS) {
    bool exact = false;
    for (Int i = 0; source && i < channels; i += lanes)
        exact |= nonzero_lanes(first(load(bias + i), channels - i, 1)) + 1 != 1u << lanes;
    if (add) added = out;
    with_block(square, size, [=]<bool Square, int Points, int Size>() __attribute__((noinline)) {
        constexpr int area = Square ? Size * Size : Size;
        constexpr int span = Square ? Points * Points : Points;
        const float* tile = x;
        for (Int image = 0; image < images && Size < Points; ++image) {
            const Finish finish = FINISH.from(0, image * image_size);
            float* const to = out + image * image_size;
            const Offset* at = places;
            for (Int t = 0; t < tiles; ++t, at += area, tile += tile_step) {
                const std::uint64_t occupied =
                    exact ? occupied_windows(source + image * source_size, source_places + t * phases * span,
                                             source_channels, phases, taps, Points, Points + 1 - Size, Square)
                          : 0;
                for (Int i = 0; i < channels; i += lanes) {
                    const Vec start = finish.start(i);
                    transform_block<Square, Points, Size, from_points<Points, Size>>(
                        [&](int point) { return load(tile + i + point * point_step); },
                        [&](int pixel, Vec* row) __attribute__((always_inline)) {
                            const Offset* here = at + pixel;
                            if (__builtin_expect(exact, 0)) {
                                UNROLLED(j, Size)
                                    if (!(occupied >> (pixel / Size * Points + j) & 1)) row[j] = Vec{};
                            }
                            UNROLLED(j, Size) row[j] += start;
                            finish.in_registers([&](auto body) __attribute__((always_inline)) {
                                UNROLLED(j, Size) body(row[j], i, most(here[j], 0) + i);
                            });
                            UNROLLED(j, Size)
                                if (here[j] >= 0) store(to + here[j] + i, row[j], channels - i);
                        });
                }
                finish.in_cache(to, at, area, channels);
            }
        }
    });
}

}  // namespace
