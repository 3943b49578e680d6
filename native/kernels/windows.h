// Pooling and depthwise convolution. x: (images, pixels, channels); out and g: (images, windows, channels).
// Window w covers the pixels corners[w] + cells[i], for i below `area`.
#pragma once

#include "functions.h"

namespace {

// choices, if wanted: like out, the pixel that each value came from, the first among equals.
KERNEL(max_pool, const float* x, float* out, Offset* choices, const Offset* corners, const Offset* cells,
       Int images, Int pixels, Int windows, Int area, Int channels) {
    const Int end = images * windows * channels;
    const auto pool = [&]<bool Choices>(const Int cell_count) __attribute__((always_inline)) {
        for (Int image = 0, at = 0; image < images; ++image, x += pixels * channels) {
            for (Int window = 0; window < windows; ++window, at += channels) {
                for (Int i = 0; i < channels; i += lanes) {
                    const float* corner = x + corners[window] * channels + i;
                    Vec best = load(corner);
                    Ints chosen{}, broken{};
                    for (Int cell = 1; cell < cell_count; ++cell) {
                        const Vec v = load(corner + cells[cell] * channels);
                        if (Choices) chosen = v > best ? Ints{} + cells[cell] : chosen;
                        broken |= v != v;
                        best = most(best, v);
                    }
                    store(out + at + i, Vec(Ints(best) | broken), end - at - i);  // all ones is a NaN
                    if (Choices) store(choices + at + i, Vec(chosen + corners[window]), end - at - i);
                }
            }
        }
    };
    with_constant<0, 1>(choices != nullptr, [&]<int Choices>() {
        area == 4 ? pool.template operator()<Choices>(4) : pool.template operator()<Choices>(area);
    });
}

// Adds each g to the pixel that it came from. x_gradient: like x.
KERNEL(max_unpool, const float* g, const Offset* choices, float* x_gradient, Int images, Int pixels,
       Int windows, Int channels) {
    for (Int image = 0; image < images; ++image, x_gradient += pixels * channels) {
        for (Int window = 0; window < windows; ++window, g += channels, choices += channels) {
            for (Int i = 0; i < channels; ++i) x_gradient[choices[i] * channels + i] += g[i];
        }
    }
}

// The sum over each window, weighted by kernel (area, channels) if there is one.
KERNEL(window_sum, const float* x, const float* kernel, float* out, const Offset* corners,
       const Offset* cells, Int images, Int pixels, Int windows, Int area, Int channels) {
    const float* end = out + images * windows * channels;
    for (Int image = 0; image < images; ++image, x += pixels * channels) {
        for (Int window = 0; window < windows; ++window, out += channels) {
            for (Int i = 0; i < channels; i += lanes) {
                const float* corner = x + corners[window] * channels + i;
                Vec sum{};
                for (Int cell = 0; cell < area; ++cell) {
                    const Vec weight = kernel ? load(kernel + cell * channels + i) : splat(1);
                    sum = multiply_add(load(corner + cells[cell] * channels), weight, sum);
                }
                store(out + i, sum, end - (out + i));
            }
        }
    }
}

// Adds the gradient of window_sum's input to x_gradient.
KERNEL(window_scatter, const float* g, const float* kernel, float* x_gradient, const Offset* corners,
       const Offset* cells, Int images, Int pixels, Int windows, Int area, Int channels) {
    for (Int image = 0; image < images; ++image, x_gradient += pixels * channels, g += windows * channels) {
        for (Int cell = 0; cell < area; ++cell) {
            for (Int i = 0; i < channels; i += lanes) {
                const Vec weight = kernel ? load(kernel + cell * channels + i) : splat(1);
                for (Int window = 0; window < windows; ++window) {
                    float* to = x_gradient + (corners[window] + cells[cell]) * channels + i;
                    store(to, multiply_add(load(g + window * channels + i), weight, load(to)), channels - i);
                }
            }
        }
    }
}

// The gradient of window_sum's kernel, written or added to out (area, channels).
KERNEL(window_products, const float* x, const float* g, float* out, const Offset* corners,
       const Offset* cells, Int images, Int pixels, Int windows, Int area, Int channels, Int add) {
    for (Int image = 0; image < images; ++image, x += pixels * channels, g += windows * channels) {
        for (Int i = 0; i < channels; i += lanes) {
            for (Int cell = 0; cell < area; cell += 3) {
                const float* from[3];
                Vec sums[3]{};
                UNROLLED(j, 3) from[j] = x + cells[least(cell + j, area - 1)] * channels + i;
                for (Int window = 0; window < windows; ++window) {
                    const Vec weight = load(g + window * channels + i);
                    const Int corner = corners[window] * channels;
                    UNROLLED(j, 3) sums[j] = multiply_add(load(from[j] + corner), weight, sums[j]);
                }
                for (Int j = 0; j < least<Int>(3, area - cell); ++j) {
                    float* to = out + (cell + j) * channels + i;
                    store(to, add || image ? load(to) + sums[j] : sums[j], channels - i);
                }
            }
        }
    }
}

}  // namespace
