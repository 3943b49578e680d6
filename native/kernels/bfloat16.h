// Two bfloat16 numbers in the place of one float. A matrix in such pairs along its depth goes through the
// matrix kernel like one of half the depth. Only builds of 16 lanes do that; the portable one is for tests.
#pragma once

#include "../vector.h"

namespace {

constexpr bool takes_pairs = lanes == 16;

#if defined(__AVX512F__) && LAMELLA_LANES == 16
// Not every processor with AVX-512 has these two. A compiler uses them only where they are asked for.
INLINE Vec paired(Vec low, Vec high) {
    const __m512i in_turn = __m512i(lane_numbers() * 0x10001 + (lanes << 16));
    return Vec(_mm512_permutexvar_epi16(in_turn, __m512i(_mm512_cvtne2ps_pbh(high, low))));
}

INLINE Vec multiply_add_pairs(Vec a, Vec b, Vec sum) {
    return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
}
#else
INLINE Vec paired(Vec low, Vec high) {
    const auto rounded = [](Vec v) {
        const BitsVec bits = BitsVec(v);
        return v == v ? bits + 0x7FFF + (bits >> 16 & 1) : bits | 0x400000;
    };
    return Vec(rounded(low) >> 16 | (rounded(high) & 0xFFFF0000));
}

INLINE Vec multiply_add_pairs(Vec a, Vec b, Vec sum) {
    sum += Vec(BitsVec(a) & 0xFFFF0000) * Vec(BitsVec(b) & 0xFFFF0000);
    return sum + Vec(BitsVec(a) << 16) * Vec(BitsVec(b) << 16);
}
#endif

template <int First>
constexpr int every_other(int lane) {
    return 2 * lane + First;
}

// x: `rows` rows of `columns`, which lie `step` apart. out: (rows, (columns + 1) / 2) pairs of neighbours.
KERNEL(pair_columns, const float* x, Int step, float* out, Int rows, Int columns) {
    const Int pairs = (columns + 1) / 2;
    for (Int row = 0; row < rows; ++row, x += step, out += pairs) {
        for (Int i = 0; i < columns; i += 2 * lanes) {
            const Int left = columns - i;
            const Vec a = first(load(x + i), left);
            const Vec b = left > lanes ? first(load(x + i + lanes), left - lanes) : Vec{};
            store(out + i / 2, paired(shuffle<every_other<0>>(a, b), shuffle<every_other<1>>(a, b)),
                  pairs - i / 2);
        }
    }
}

}  // namespace
