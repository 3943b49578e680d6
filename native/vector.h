// The thin layer between the kernels and an instruction set. All of it has internal linkage, and no
// standard-library code is used, so that the linker cannot share one build's code with another.
//
// Loads may run up to a vector past the end of a buffer, for which Python leaves room. Stores never do.
#pragma once

#include <utility>  // integer_sequence, which is a type and emits no code

#include "kernel.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if LAMELLA_LANES == 16 && !defined(__AVX512F__)
// The portable build for tests would take several times as long to compile.
#define INLINE inline
#define UNROLLED(index, count) for (int index = 0; index < (count); ++index)
#else
#define INLINE inline __attribute__((always_inline))
// A loop of fixed length, written out so that its arrays live in registers.
#define UNROLLED(index, count) _Pragma("GCC unroll 32") for (int index = 0; index < (count); ++index)
#endif

namespace {

using lamella::Int;
using Offset = std::int32_t;
using Bits = std::uint32_t;

constexpr int lanes = LAMELLA_LANES;
constexpr int registers = LAMELLA_REGISTERS;

using Vec = float __attribute__((vector_size(lanes * 4)));
using Ints = Offset __attribute__((vector_size(lanes * 4)));
using BitsVec = Bits __attribute__((vector_size(lanes * 4)));

#if defined(__AVX512F__) && LAMELLA_LANES == 16
#define INTRINSIC(name) _mm512_##name##_ps
#elif defined(__AVX2__) && LAMELLA_LANES == 8
#define INTRINSIC(name) _mm256_##name##_ps
#elif defined(__SSE2__) && LAMELLA_LANES == 4
#define INTRINSIC(name) _mm_##name##_ps
#endif

template <class T>
INLINE T least(T a, T b) {
    return b < a ? b : a;
}

// Like `least`, this returns `a` if either is NaN.
template <class T>
INLINE T most(T a, T b) {
    return a < b ? b : a;
}

#if defined(__AVX512F__) && LAMELLA_LANES == 16
// GCC would compare and blend. Of the unmasked forms, GCC 12 warns about its own header.
template <>
INLINE Vec least(Vec a, Vec b) {
    return _mm512_maskz_min_ps(0xFFFF, b, a);
}

template <>
INLINE Vec most(Vec a, Vec b) {
    return _mm512_maskz_max_ps(0xFFFF, b, a);
}
#elif defined(INTRINSIC)
template <>
INLINE Vec least(Vec a, Vec b) {
    return INTRINSIC(min)(b, a);
}

template <>
INLINE Vec most(Vec a, Vec b) {
    return INTRINSIC(max)(b, a);
}
#endif

INLINE Vec splat(float value) { return value - Vec{}; }

INLINE Ints lane_numbers() {
    Ints numbers;
    UNROLLED(i, lanes) numbers[i] = i;
    return numbers;
}

INLINE Vec load(const void* from) {
    Vec v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(void* to, Vec v) { __builtin_memcpy(to, &v, sizeof v); }

// Stores as many lanes as there is room for.
INLINE void store(void* to, Vec v, Int room) {
    if (__builtin_expect(room >= lanes, 1)) return store(to, v);
#if defined(__AVX512F__) && LAMELLA_LANES == 16
    _mm512_mask_storeu_ps(to, __mmask16((1 << room) - 1), v);
#else
    // AVX2's masked store takes dozens of cycles on AMD.
    float values[lanes];
    store(values, v);
    int done = 0;
    UNROLLED(halvings, __builtin_ctz(lanes)) {
        const int piece = lanes / 2 >> halvings;
        if (room & piece) {
            __builtin_memcpy(static_cast<float*>(to) + done, values + done, piece * 4);
            done += piece;
        }
    }
#endif
}

// The first `count` lanes of `v`, and `other` in the rest.
INLINE Vec first(Vec v, Int count, float other = 0) {
    return lane_numbers() < Offset(least<Int>(count, lanes)) ? v : splat(other);
}

INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#if defined(INTRINSIC) && (defined(__FMA__) || defined(__AVX512F__))
    return INTRINSIC(fmadd)(a, b, c);
#else
    return a * b + c;
#endif
}

// sum += a * b in the same register, for a loop that has no time for the copies that GCC would make.
INLINE void accumulate(Vec& sum, Vec a, Vec b) {
#if defined(__AVX512F__) && LAMELLA_LANES == 16
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    sum = multiply_add(a, b, sum);
#endif
}

// Has `v` computed here, before any later load.
INLINE void settle([[maybe_unused]] Vec& v) {
#if defined(INTRINSIC)
    asm volatile("" : "+v"(v) : : "memory");
#endif
}

template <class Function>
INLINE Vec each_lane(Vec v, Function function) {
    UNROLLED(i, lanes) v[i] = function(v[i]);
    return v;
}

INLINE Vec root(Vec v) {
#if defined(__AVX512F__) && LAMELLA_LANES == 16
    return _mm512_maskz_sqrt_ps(0xFFFF, v);  // GCC 12 warns about the unmasked form's own header
#elif defined(INTRINSIC)
    return INTRINSIC(sqrt)(v);
#elif defined(__aarch64__) && LAMELLA_LANES == 4
    return vsqrtq_f32(v);
#else
    return each_lane(v, [](float x) { return __builtin_sqrtf(x); });
#endif
}

// Bit i says whether lane i is other than zero, as NaN is.
INLINE Bits nonzero_lanes(Vec v) {
#if defined(__AVX512F__) && LAMELLA_LANES == 16
    return _mm512_cmp_ps_mask(v, Vec{}, _CMP_NEQ_UQ);
#elif defined(INTRINSIC)
    return Bits(INTRINSIC(movemask)(Vec(v != 0)));
#else
    const Ints own = (v != 0) & (1 << lane_numbers());
    Bits bits = 0;
    UNROLLED(i, lanes) bits |= Bits(own[i]);
    return bits;
#endif
}

// The lanes whose bit is set take the first lanes of `v` in turn, and the others are 0.
INLINE Vec expanded(Vec v, Bits bits) {
#if defined(__AVX512F__) && LAMELLA_LANES == 16
    return _mm512_maskz_expand_ps(__mmask16(bits), v);
#else
    Vec spread;
    Bits taken = 0;
    UNROLLED(i, lanes) spread[i] = v[taken], taken += bits >> i & 1;
    const Ints own = 1 << lane_numbers();
    return (own & Offset(bits)) != 0 ? spread : Vec{};
#endif
}

INLINE bool any_nonzero(const float* x, Int count) {
    Bits found = 0;
    for (Int i = 0; i < count; i += lanes) found |= nonzero_lanes(first(load(x + i), count - i));
    return found;
}

INLINE Vec absolute(Vec v) { return Vec(Ints(v) & 0x7FFFFFFF); }

INLINE Vec sign(Vec v) { return v > 0 ? splat(1) : v < 0 ? splat(-1) : Vec{}; }

// Lane i of the result is lane Pick(i) of a and b laid end to end.
template <auto Pick, int... Lane>
INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Pick(Lane)...);
#else
    return __builtin_shuffle(a, b, Ints{Pick(Lane)...});
#endif
}

template <auto Pick>
INLINE Vec shuffle(Vec a, Vec b) {
    return shuffle<Pick>(a, b, std::make_integer_sequence<int, lanes>{});
}

template <int Distance>
constexpr int partner(int lane) {
    return lane ^ Distance;
}

template <int Distance>
constexpr int even_blocks(int lane) {
    return lane & Distance ? lanes + lane - Distance : lane;
}

template <int Distance>
constexpr int odd_blocks(int lane) {
    return lane & Distance ? lanes + lane : lane + Distance;
}

// Joins all lanes, leaving the result in each.
template <int Distance = lanes / 2, class Join>
INLINE Vec across(Vec v, Join join) {
    v = join(v, shuffle<partner<Distance>>(v, v));
    if constexpr (Distance > 1) v = across<Distance / 2>(v, join);
    return v;
}

INLINE Vec total(Vec v) {
    return across(v, [](Vec a, Vec b) { return a + b; });
}

// Lane i of the result is the total of from[i].
template <int Distance = 1>
INLINE Vec totals(const Vec* from) {
    if constexpr (Distance == lanes) {
        return *from;
    } else {
        const Vec a = totals<2 * Distance>(from), b = totals<2 * Distance>(from + Distance);
        return shuffle<even_blocks<Distance>>(a, b) + shuffle<odd_blocks<Distance>>(a, b);
    }
}

INLINE Vec largest(Vec v) {
    return across(v, [](Vec a, Vec b) { return most(a, b); });
}

// In each four lanes, runs of `Run` from the lower or the upper halves of two vectors in turn.
template <int Run, int Half>
constexpr int interleaved(int lane) {
    return lane / 4 * 4 + Half * 2 + (Run == 1 ? lane / 2 : lane) % 2 + lane / Run % 2 * lanes;
}

// Half a vector of numbers, in both halves.
INLINE Vec load_twice(const float* from) {
#if defined(__AVX512F__) && LAMELLA_LANES == 16
    return _mm512_maskz_broadcast_f32x8(0xFFFF, _mm256_loadu_ps(from));
#else
    return shuffle<even_blocks<lanes / 2>>(load(from), load(from));
#endif
}

// The lower half of one vector, and the upper half of another.
INLINE Vec halves_of(Vec lower, Vec upper) {
#if defined(__AVX512F__) && LAMELLA_LANES == 16
    __mmask16 half = 0xFF00;
    asm("" : "+k"(half));  // Or GCC takes a shuffle, which is slower than a blend.
    return _mm512_mask_blend_ps(half, lower, upper);
#else
    return lane_numbers() < lanes / 2 ? lower : upper;
#endif
}

template <int Distance = lanes / 2>
INLINE void transpose_square(Vec (&rows)[lanes]) {
    if constexpr (Distance > 2) {
        UNROLLED(i, lanes) {
            if (i & Distance) continue;
            const Vec upper = rows[i], lower = rows[i + Distance];
            rows[i] = shuffle<even_blocks<Distance>>(upper, lower);
            rows[i + Distance] = shuffle<odd_blocks<Distance>>(upper, lower);
        }
        transpose_square<Distance / 2>(rows);
    } else {
        // Every instruction set has these shuffles, and they are its quickest.
        UNROLLED(i, lanes / 4) {
            Vec* const four = rows + 4 * i;
            const Vec a = shuffle<interleaved<1, 0>>(four[0], four[1]),
                      b = shuffle<interleaved<1, 1>>(four[0], four[1]);
            const Vec c = shuffle<interleaved<1, 0>>(four[2], four[3]),
                      d = shuffle<interleaved<1, 1>>(four[2], four[3]);
            four[0] = shuffle<interleaved<2, 0>>(a, c), four[1] = shuffle<interleaved<2, 1>>(a, c);
            four[2] = shuffle<interleaved<2, 0>>(b, d), four[3] = shuffle<interleaved<2, 1>>(b, d);
        }
    }
}

// Calls `body.template operator()<value>()`, turning a run-time value in [First, Last] into a constant.
template <int First, int Last, class Body>
INLINE void with_constant(Int value, Body&& body) {
    if (value == First) return body.template operator()<First>();
    if constexpr (First < Last) with_constant<First + 1, Last>(value, body);
}

}  // namespace

#define QUOTED(...) #__VA_ARGS__

// Defines a kernel, and keeps its parameter list as text for the table.
#define KERNEL(name, ...)                                    \
    constexpr char name##_signature[] = QUOTED(__VA_ARGS__); \
    void name(__VA_ARGS__)

// Defines an enumeration whose members Python passes by name.
#define CHOICES(Name, ...)                            \
    constexpr char Name##_signature[] = #__VA_ARGS__; \
    enum class Name : Int { __VA_ARGS__, end };       \
    constexpr int last_##Name = int(Name::end) - 1
