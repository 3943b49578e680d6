// Kernels that work on each number by itself. Those that write rows in order store whole vectors, which the
// next row then overwrites, so their output must not be one of their inputs.
#pragma once

#include "functions.h"

namespace {

// x, out: (count)
KERNEL(unary, Unary function, float alpha, const float* x, float* out, Int count) {
    with_constant<0, last_Unary>(Int(function), [&]<int F>() {
        for (Int i = 0; i < count; i += lanes) store(out + i, apply(Unary(F), load(x + i), alpha), count - i);
    });
}

// g, at, out: (count)
KERNEL(slope, Unary function, float alpha, const float* g, const float* at, float* out, Int count) {
    with_constant<0, last_Unary>(Int(function), [&]<int F>() {
        for (Int i = 0; i < count; i += lanes) {
            store(out + i, times_slope(Unary(F), load(g + i), load(at + i), alpha), count - i);
        }
    });
}

// out: (n0, n1, n2, n3). a and b have a stride for each axis, 0 where they repeat; the last is 0 or 1.
KERNEL(binary, Binary function, const float* a, Int a0, Int a1, Int a2, Int a3, const float* b, Int b0,
       Int b1, Int b2, Int b3, float* out, Int n0, Int n1, Int n2, Int n3) {
    const float* end = out + n0 * n1 * n2 * n3;
    const auto block = [=]<int F, bool AMoves, bool BMoves>(const float* x, const float* y, float* to) {
        for (Int row = 0; row < n2; ++row, x += a2, y += b2, to += n3) {
            for (Int i = 0; i < n3; i += lanes) {
                const Vec left = AMoves ? load(x + i) : splat(*x), right = BMoves ? load(y + i) : splat(*y);
                store(to + i, apply(Binary(F), left, right), end - (to + i));
            }
        }
    };
    with_constant<0, last_Binary>(Int(function), [&]<int F>() {
        with_constant<0, 3>(a3 * 2 + b3, [&]<int Moves>() {
            for (Int i = 0; i < n0; ++i) {
                for (Int j = 0; j < n1; ++j, out += n2 * n3) {
                    block.template operator()<F, (Moves & 2) != 0, (Moves & 1) != 0>(
                        a + i * a0 + j * a1, b + i * b0 + j * b1, out);
                }
            }
        });
    });
}

// out = (x - shift) * scale + offset + y * gain, then relu if asked. y may be absent, and so may its gain.
// x, y, out: (rows, width); the others: (width).
KERNEL(affine, const float* x, const float* shift, const float* scale, const float* offset, const float* y,
       const float* gain, float* out, Int rows, Int width, Int relu) {
    const Int count = rows * width;
    const Vec floor = splat(relu ? 0 : -infinity);
    with_constant<0, 2>((y != nullptr) + (gain != nullptr), [&]<int Extras>() {
        for (Int row = 0; row < count; row += width) {
            for (Int i = 0, at = row; i < width; i += lanes, at += lanes) {
                __builtin_prefetch(x + at + 1024, 0, 2);
                if (Extras) __builtin_prefetch(y + at + 1024, 0, 2);
                Vec v = multiply_add(load(x + at) - load(shift + i), load(scale + i), load(offset + i));
                if (Extras)
                    v = Extras == 1 ? v + load(y + at) : multiply_add(load(y + at), load(gain + i), v);
                store(out + at, most(v, floor), count - at);
            }
        }
    });
}

// out: (1)
KERNEL(number, Int value, float* out) { *out = float(value); }

// out: (count)
KERNEL(fill, float value, float* out, Int count) {
    for (Int i = 0; i < count; i += lanes) store(out + i, splat(value), count - i);
}

}  // namespace
