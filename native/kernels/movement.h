// Kernels that only move numbers.
#pragma once

#include "elementwise.h"

namespace {

INLINE void copy_run(const float* from, float* to, Int count) {
    for (Int i = 0; i < count; i += lanes) store(to + i, load(from + i), count - i);
}

// Reads no further than the row, which lies in the caller's own array.
template <class T>
INLINE void convert_row(const char* row, float* __restrict to, Int count) {
    const T* from = reinterpret_cast<const T*>(row);
    if (count < lanes) {
        UNROLLED(i, lanes - 1)
            if (i < count) to[i] = float(from[i]);
        return;
    }
    const auto convert = [&](Int at) {
        UNROLLED(i, lanes) to[at + i] = float(from[at + i]);
    };
    for (Int at = 0; at < count - lanes; at += lanes) convert(at);
    convert(count - lanes);
}

// out (rows, size) gets the rows `order` of data, which lie `stride` bytes apart, and hold uint8, float32 or
// float64 according to `item_bytes`.
KERNEL(gather, const char* data, Int stride, Int item_bytes, const Bits* order, float* out, Int rows,
       Int size) {
    const auto take_rows = [&]<class T>() {
        constexpr Int ahead = 8;
        const Int bytes = least<Int>(size * sizeof(T), 1024);
        for (Int row = -ahead; row < rows; ++row) {
            if (row + ahead < rows) {
                const char* coming = data + order[row + ahead] * stride;
                for (Int i = 0; i < bytes; i += 64) __builtin_prefetch(coming + i);
                __builtin_prefetch(coming + bytes - 1);
            }
            if (row >= 0) convert_row<T>(data + order[row] * stride, out + row * size, size);
        }
    };
    if (item_bytes == 1) return take_rows.operator()<unsigned char>();
    item_bytes == 4 ? take_rows.operator()<float>() : take_rows.operator()<double>();
}

// Copies a block (n0, n1, n2, run) between arrays that have a stride for each of the first three axes.
KERNEL(copy, const float* x, Int x0, Int x1, Int x2, float* out, Int out0, Int out1, Int out2, Int n0, Int n1,
       Int n2, Int run) {
    for (Int i = 0; i < n0; ++i) {
        for (Int j = 0; j < n1; ++j) {
            const float* const from = x + i * x0 + j * x1;
            float* const to = out + i * out0 + j * out1;
            if (run == 1) {  // A part of a vector takes several times as long to store.
                for (Int k = 0; k < n2; ++k) to[k * out2] = from[k * x2];
                continue;
            }
            for (Int k = 0; k < n2; ++k) copy_run(from + k * x2, to + k * out2, run);
        }
    }
}

// As `copy` into a place within `whole`, whose other numbers, up to `size`, become `value`.
KERNEL(pad, const float* x, Int x0, Int x1, Int x2, float* out, Int out0, Int out1, Int out2, Int n0, Int n1,
       Int n2, Int run, float value, float* whole, Int size) {
    float* done = whole;
    for (Int i = 0; i < n0; ++i) {
        for (Int j = 0; j < n1; ++j) {
            for (Int k = 0; k < n2; ++k) {
                float* const to = out + i * out0 + j * out1 + k * out2;
                fill(value, done, to - done);
                copy_run(x + i * x0 + j * x1 + k * x2, to, run), done = to + run;
            }
        }
    }
    fill(value, done, whole + size - done);
}

// x: (rows, steps, width). out: (rows, width), each row's step `chosen`, or zeros if it has no such step.
KERNEL(one_step, const float* x, const float* chosen, Int chosen_step, float* out, Int rows, Int steps,
       Int width) {
    for (; rows > 0; --rows, x += steps * width, chosen += chosen_step, out += width) {
        is_index(*chosen, steps) ? copy_run(x + Int(*chosen) * width, out, width) : fill(0, out, width);
    }
}

// x: (rows, width). columns: (count). out: (rows, count).
KERNEL(take, const float* x, const Offset* columns, float* out, Int rows, Int width, Int count) {
    for (Int row = 0; row < rows; ++row, x += width, out += count) {
        for (Int i = 0; i < count; ++i) out[i] = x[columns[i]];
    }
}

// Adds g (rows, count) to the `columns` of x_gradient (rows, width).
KERNEL(untake, const float* g, const Offset* columns, float* x_gradient, Int rows, Int width, Int count) {
    for (Int row = 0; row < rows; ++row, g += count, x_gradient += width) {
        for (Int i = 0; i < count; ++i) x_gradient[columns[i]] += g[i];
    }
}

// codes: (rows, steps). table: (vocabulary, width). out: (rows, steps, width), zeros for a code outside the
// table, and past a row's length if there are `lengths`.
KERNEL(lookup, const float* codes, const float* lengths, const float* table, float* out, Int rows, Int steps,
       Int vocabulary, Int width) {
    const auto row_of = [=](Int i) {
        return codes[i] >= 0 && double(codes[i]) < double(vocabulary) ? table + Int(codes[i]) * width
                                                                      : nullptr;
    };
    constexpr Int ahead = 16;
    for (Int row = 0, i = 0; row < rows; ++row) {
        for (Int step = 0; step < steps; ++step, ++i, out += width) {
            if (const float* coming = i + ahead < rows * steps ? row_of(i + ahead) : nullptr)
                for (Int at = 0; at < width + 15; at += 16) __builtin_prefetch(coming + at);
            const float* const vector = !lengths || float(step) < lengths[row] ? row_of(i) : nullptr;
            vector ? copy_run(vector, out, width) : fill(0, out, width);
        }
    }
}

// Adds g (count, width) to those of the table's rows from `low` that out (rows, width) stands for.
KERNEL(lookup_gradient, const float* codes, const float* g, float* out, Int count, Int low, Int rows,
       Int width) {
    for (Int i = 0; i < count; ++i, g += width) {
        if (!(double(codes[i]) >= double(low) && double(codes[i]) < double(low + rows))) continue;
        float* to = out + (Int(codes[i]) - low) * width;
        for (Int j = 0; j < width; j += lanes) store(to + j, load(to + j) + load(g + j), width - j);
    }
}

// x, out: (images, height, width, channels). transforms: (images, 6).
KERNEL(warp, const float* x, const float* transforms, float* out, Int images, Int height, Int width,
       Int channels) {
    const float bottom = float(height - 1), right = float(width - 1);
    const auto within = [](float place, float limit) { return place > 0 ? least(place, limit) : 0; };
    for (Int image = 0; image < images; ++image, x += height * width * channels, transforms += 6) {
        const float* t = transforms;
        for (Int row = 0; row < height; ++row) {
            for (Int column = 0; column < width; ++column) {
                const float down = float(row) - bottom / 2, along = float(column) - right / 2;
                const float y = within(t[0] * down + t[1] * along + t[2] + bottom / 2, bottom);
                const float z = within(t[3] * down + t[4] * along + t[5] + right / 2, right);
                const Int top = least(Int(y), height - 1), left = least(Int(z), width - 1);
                const Int below = top + 1 < height ? width * channels : 0,
                          beside = left + 1 < width ? channels : 0;
                const float* from = x + (top * width + left) * channels;
                for (Int i = 0; i < channels; ++i, ++from) {
                    const float upper = from[0] + (from[beside] - from[0]) * (z - float(left));
                    const float lower =
                        from[below] + (from[below + beside] - from[below]) * (z - float(left));
                    *out++ = upper + (lower - upper) * (y - float(top));
                }
            }
        }
    }
}

}  // namespace
