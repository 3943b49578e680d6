// A convolution's gradients behind a max pool. The left matrix comes as one list of its non-zero entries for
// each row of the result. A list has room for `capacity` entries, one more than it can fill, since entries
// are written first and counted only if they are not zero.
#pragma once

#include "functions.h"

namespace {

struct Entry {
    Offset at;  // where the matching row of the right matrix begins
    float value;
};

// One vector of a row: where it lies in the right matrix and in the result, and how many lanes count.
struct Strip {
    Offset from, to, room;
};

INLINE bool is_nonzero(const float* value) { return *reinterpret_cast<const Bits*>(value) << 1; }

// g, choices: (images, windows, channels), the gradient of a max pool and the pixel that each came from.
// One list for each channel, pointing at the patch patches[pixel] of that image.
KERNEL(list_by_channel, const float* g, const Offset* choices, const Offset* patches, Int image_size,
       Int images, Int windows, Int channels, Entry* entries, Offset* counts, Int capacity) {
    for (Int channel = 0; channel < channels; ++channel) counts[channel] = 0;
    const Int chunk =
        most<Int>(2048 / channels, 8);  // so that all channels find these windows in the L1 cache
    for (Int image = 0; image < images; ++image, g += windows * channels, choices += windows * channels) {
        const Offset origin = Offset(image * image_size);
        for (Int first = 0; first < windows; first += chunk) {
            const Int count = least(chunk, windows - first);
            for (Int channel = 0; channel < channels; ++channel) {
                Entry *const list = entries + channel * capacity, *next = list + counts[channel];
                const Int start = first * channels + channel;
#pragma GCC unroll 4
                for (Int window = 0; window < count; ++window) {
                    const Bits bits = reinterpret_cast<const Bits*>(g)[start + window * channels];
                    *next = {origin + patches[choices[start + window * channels]],
                             __builtin_bit_cast(float, bits)};
                    next += (bits << 1) != 0;
                }
                counts[channel] = Offset(next - list);
            }
        }
    }
}

// As above, for windows that do not overlap, but with one list for each pixel, pointing at channel * spacing.
KERNEL(list_by_pixel, const float* g, const Offset* choices, Int pixels, Int images, Int windows,
       Int channels, Int spacing, Entry* entries, Offset* counts, Int capacity) {
    for (Int i = 0; i < images * pixels; ++i) counts[i] = 0;
    for (Int image = 0; image < images; ++image, entries += pixels * capacity, counts += pixels) {
        // Neighbouring windows never share a count, so going across them keeps the increments independent.
        for (Int channel = 0; channel < channels; ++channel) {
            for (Int i = image * windows * channels + channel; i < (image + 1) * windows * channels;
                 i += channels) {
                const Int pixel = choices[i], count = counts[pixel];
                entries[pixel * capacity + count] = {Offset(channel * spacing), g[i]};
                counts[pixel] = Offset(count + is_nonzero(g + i));
            }
        }
    }
}

constexpr int most_strips = 8;

struct SparseProduct {
    const Entry* entries;
    const Offset* counts;
    Int capacity, lists;
    const float* b;
    float* c;
    const Offset* c_rows;
    bool add;
};

template <int Strips, bool Whole>
__attribute__((noinline)) void multiply_strips(const SparseProduct p, const Strip* strips) {
    const Entry* entries = p.entries;
    Int from[Strips], to[Strips];
    UNROLLED(s, Strips) from[s] = strips[s].from, to[s] = strips[s].to;
    for (Int list = 0; list < p.lists; ++list, entries += p.capacity) {
        const Entry *entry = entries, *end = entries + p.counts[list];
        if (entry == end && p.add) continue;
        float* const row = p.c + p.c_rows[list];
        Vec sums[Strips];
        UNROLLED(s, Strips) sums[s] = Vec{};
        for (; entry != end; ++entry) {
            const Vec value = splat(entry->value);
            const float* right = p.b + entry->at;
            asm("" : "+r"(right));  // Or GCC works out each strip's address separately.
            UNROLLED(s, Strips) sums[s] = multiply_add(value, load(right + from[s]), sums[s]);
        }
        if (p.add) {
            UNROLLED(s, Strips)
                store(row + to[s], load(row + to[s]) + sums[s], Whole ? lanes : strips[s].room);
        } else {
            UNROLLED(s, Strips) store(row + to[s], sums[s], Whole ? lanes : strips[s].room);
        }
    }
}

// For each list i and each strip: c[c_rows[i] + to] = (or +=) the sum of value * b[at + from].
KERNEL(sparse_matmul, const Entry* entries, const Offset* counts, Int capacity, Int lists, const float* b,
       float* c, const Offset* c_rows, const Strip* strips, Int strip_count, Int add) {
    const SparseProduct p{entries, counts, capacity, lists, b, c, c_rows, add != 0};
    for (Int groups = (strip_count + most_strips - 1) / most_strips; groups > 0; --groups) {
        const Int size = (strip_count + groups - 1) / groups;
        bool whole = true;
        for (Int s = 0; s < size; ++s) whole &= strips[s].room >= lanes;
        with_constant<1, most_strips>(size, [&]<int Strips>() {
            (whole ? multiply_strips<Strips, true> : multiply_strips<Strips, false>)(p, strips);
        });
        strips += size, strip_count -= size;
    }
}

}  // namespace
