// Matrix products that skip zeros. The left matrix comes as one list of its non-zero entries for each row
// of the result. A list has room for `capacity` entries, one more than it can fill, since entries are
// written first and counted only if they are not zero.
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

// List i gets x[i * list_step + k * item_step] for k below `items`, pointing at k * spacing.
KERNEL(list_nonzeros, const float* x, Int list_step, Int item_step, Int lists, Int items, Int spacing,
       Entry* entries, Offset* counts, Int capacity) {
    for (Int list = 0; list < lists; ++list, entries += capacity) {
        const float* from = x + list * list_step;
        Int count = 0;
#pragma GCC unroll 4
        for (Int k = 0; k < items; ++k, from += item_step) {
            Bits bits;
            __builtin_memcpy(&bits, from, 4);
            entries[count] = {Offset(k * spacing), *from};
            count += (bits << 1) != 0;
        }
        counts[list] = Offset(count);
    }
}

// g, choices: (images, windows, channels), the gradient of a max pool and the pixel that each came from.
// One list for each channel, pointing at the patch patches[pixel] of that image.
KERNEL(list_by_channel, const float* g, const Offset* choices, const Offset* patches, Int image_size,
       Int images, Int windows, Int channels, Entry* entries, Offset* counts, Int capacity) {
    for (Int channel = 0; channel < channels; ++channel, entries += capacity) {
        Int count = 0, i = channel;
        for (Int image = 0; image < images; ++image) {
            const Offset origin = Offset(image * image_size);
#pragma GCC unroll 4
            for (Int window = 0; window < windows; ++window, i += channels) {
                Bits bits;
                __builtin_memcpy(&bits, g + i, 4);
                entries[count] = {origin + patches[choices[i]], g[i]};
                count += (bits << 1) != 0;
            }
        }
        counts[channel] = Offset(count);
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
                Bits bits;
                __builtin_memcpy(&bits, g + i, 4);
                const Int pixel = choices[i], count = counts[pixel];
                entries[pixel * capacity + count] = {Offset(channel * spacing), g[i]};
                counts[pixel] = Offset(count + ((bits << 1) != 0));
            }
        }
    }
}

constexpr int most_strips = 8;

// For each list i and each strip: c[c_rows[i] + to] = (or +=) bias[to] + the sum of value * b[at + from].
KERNEL(sparse_matmul, const Entry* entries, const Offset* counts, Int capacity, Int lists, const float* b,
       float* c, const Offset* c_rows, const Strip* strips, Int strip_count, Int add, const float* bias,
       Int relu) {
    const Vec floor = splat(relu ? 0 : -infinity);
    const auto multiply = [=]<int Strips>(const Strip* group) __attribute__((noinline)) {
        const float* right[Strips];
        UNROLLED(s, Strips) right[s] = b + group[s].from;
        for (Int list = 0; list < lists; ++list) {
            if (add && !counts[list]) continue;
            Vec sums[Strips];
            UNROLLED(s, Strips) sums[s] = bias ? load(bias + group[s].to) : Vec{};
            for (const Entry *entry = entries + list * capacity, *end = entry + counts[list]; entry != end;
                 ++entry) {
                const Vec value = splat(entry->value);
                const Int at = entry->at;
                UNROLLED(s, Strips) sums[s] = multiply_add(value, load(right[s] + at), sums[s]);
            }
            float* row = c + c_rows[list];
            UNROLLED(s, Strips) {
                float* to = row + group[s].to;
                store(to, add ? load(to) + sums[s] : most(sums[s], floor), group[s].room);
            }
        }
    };
    for (Int groups = (strip_count + most_strips - 1) / most_strips; groups > 0; --groups) {
        const Int size = (strip_count + groups - 1) / groups;
        with_constant<1, most_strips>(size,
                                      [&]<int Strips>() { multiply.template operator()<Strips>(strips); });
        strips += size, strip_count -= size;
    }
}

}  // namespace
