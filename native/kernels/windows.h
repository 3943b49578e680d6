// Pooling and depthwise convolution. x: (images, pixels, channels); out and g: (images, windows, channels).
#pragma once

#include "finish.h"

namespace {

// Window w covers the pixels corners[w] + cells[i], for i below `area`, and below the image's length if
// given. choices, if wanted: like out, the pixel that each value came from, the first among equals.
KERNEL(max_pool, const float* x, float* out, Offset* choices, const Offset* corners, const Offset* cells,
       Int images, Int pixels, Int windows, Int area, Int channels, const float* lengths) {
    const Int end = images * windows * channels;
    const auto pool = [&]<bool Choices>(auto count_of) __attribute__((always_inline)) {
        for (Int image = 0, at = 0; image < images; ++image, x += pixels * channels) {
            const Int cell_count = count_of(image);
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
        if (area == 4 && !lengths) return pool.template operator()<Choices>([](Int) { return 4; });
        pool.template operator()<Choices>(
            [=](Int image) { return lengths ? least(area, Int(lengths[image])) : area; });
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

// The kernels below go through groups of an image's result pixels that have the same taps within the input.
// So padding takes no room, and the gradient of a strided window is a sum like any other. Pixel i of a group
// reads x at sources[i] + tap.x, and lies at targets[i]. The groups' pixels and taps follow one another.
struct Group {
    Offset pixels, taps;
};

struct Tap {
    Offset x, kernel;
};

constexpr int pixels_at_once = 8, taps_at_once = 9;

template <int Pixels>
INLINE void sum_taps(const float* x, const float* kernel, float* out, const Offset* sources,
                     const Offset* targets, const Tap* taps, Int tap_count, Int channels,
                     const Finish& finish) {
    const float* from[Pixels];
    UNROLLED(p, Pixels) from[p] = x + sources[p];
    for (Int i = 0; i < channels; i += lanes) {
        Vec sums[Pixels];
        UNROLLED(p, Pixels) sums[p] = finish.start(i);
        for (const Tap* tap = taps; tap != taps + tap_count; ++tap) {
            const Vec weight = load(kernel + tap->kernel + i);
            Int at = tap->x + i;
            asm("" : "+r"(at));  // Or GCC works out each pixel's address separately.
            UNROLLED(p, Pixels) sums[p] = multiply_add(load(from[p] + at), weight, sums[p]);
        }
        finish.in_registers([&](auto body) __attribute__((always_inline)) {
            UNROLLED(p, Pixels) body(sums[p], i, targets[p] + i);
        });
        UNROLLED(p, Pixels) store(out + targets[p] + i, sums[p], channels - i);
    }
    finish.in_cache(out, targets, Pixels, channels);
}

// Each pixel's sum of x times the kernel (area, channels), finished.
KERNEL(window_sum, const float* x, Int x_size, const float* kernel, float* out, Int out_size, Int images,
       Int channels, const Group* groups, Int group_count, const Offset* sources, const Offset* targets,
       const Tap* taps, FINISH_PARAMETERS) {
    for (Int image = 0; image < images; ++image, x += x_size, out += out_size) {
        const Finish finish = FINISH.from(0, image * out_size);
        const Tap* own = taps;
        Int pixel = 0;
        for (const Group* group = groups; group != groups + group_count; own += group++->taps) {
            for (Int left = group->pixels, count; left > 0; left -= count, pixel += count) {
                count = left >= pixels_at_once ? pixels_at_once : left >= 4 ? 4 : left;
                const auto sum = [&]<int Pixels>() {
                    sum_taps<Pixels>(x, kernel, out, sources + pixel, targets + pixel, own, group->taps,
                                     channels, finish);
                };
                count > 4 ? sum.template operator()<pixels_at_once>() : with_constant<1, 4>(count, sum);
            }
        }
    }
}

// Adds the gradient of window_sum's kernel to `out`. g is that of its result.
KERNEL(window_products, const float* x, Int x_size, const float* g, Int g_size, float* out, Int images,
       Int channels, const Group* groups, Int group_count, const Offset* sources, const Offset* targets,
       const Tap* taps) {
    const Int run = most<Int>(2048 / channels, 16);  // so that all channels find these pixels in the L1 cache
    const auto add_up = [&]<int Taps>(const Tap* own, Int first, Int stop) {
        for (Int i = 0; i < channels; i += lanes) {
            Vec sums[Taps]{};
            const float* from[Taps];
            UNROLLED(t, Taps) from[t] = x + own[t].x + i;
            for (Int pixel = first; pixel < stop; ++pixel) {
                const Vec weight = load(g + targets[pixel] + i);
                const Int at = sources[pixel];
                UNROLLED(t, Taps) sums[t] = multiply_add(load(from[t] + at), weight, sums[t]);
            }
            UNROLLED(t, Taps)
                store(out + own[t].kernel + i, load(out + own[t].kernel + i) + sums[t], channels - i);
        }
    };
    for (Int image = 0; image < images; ++image, x += x_size, g += g_size) {
        const Tap* own = taps;
        Int end = 0;
        for (const Group* group = groups; group != groups + group_count; own += group++->taps) {
            const Int start = end;
            end += group->pixels;
            for (Int first = start; first < end; first += run) {
                for (Int done = 0; done < group->taps; done += taps_at_once) {
                    with_constant<1, taps_at_once>(
                        least<Int>(group->taps - done, taps_at_once), [&]<int Taps>() {
                            add_up.template operator()<Taps>(own + done, first, least(first + run, end));
                        });
                }
            }
        }
    }
}

}  // namespace
