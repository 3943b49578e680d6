// Kernels over the matrices within an example: reordering its axes, and multiplying matrix by matrix.
#pragma once

#include "matmul.h"
#include "movement.h"

namespace {

// The matrix kernel for a plain right matrix, whose rows lie `b_step` apart, and a plain result.
inline void multiply(const float* a, const Offset* a_rows, const Offset* a_steps, const float* b, Int b_step,
                     float* c, const Offset* c_rows, Int m, Int n, Int k, Mode mode) {
    constexpr Int width = widest_tile * lanes;
    matmul(a, a_rows, a_steps, b, b_step, width, c, c_rows, width, m, n, k, width, 512, mode);
}

// c: (examples, matrices, m, n). Matrix i of a is (m, k) and starts at a_starts[i] of its example, which has
// `a_size` numbers, or 0 if all examples share one. Likewise b, of (k, n).
KERNEL(products, const float* a, const Offset* a_starts, Int a_size, const Offset* a_rows,
       const Offset* counting, const float* b, const Offset* b_starts, Int b_size, float* c,
       const Offset* c_rows, Int examples, Int matrices, Int m, Int n, Int k) {
    for (Int example = 0; example < examples; ++example, a += a_size, b += b_size) {
        for (Int i = 0; i < matrices; ++i, c += m * n)
            multiply(a + a_starts[i], a_rows, counting, b + b_starts[i], n, c, c_rows, m, n, k, Mode::write);
    }
}

// From (rows, columns) with `x_step` between the rows to (columns, rows) with `out_step` between them.
INLINE void turn_block(const float* x, Int x_step, float* out, Int out_step, Int rows, Int columns) {
    for (Int top = 0; top < rows; top += lanes) {
        for (Int left = 0; left < columns; left += lanes) {
            Vec square[lanes];
            UNROLLED(r, lanes) square[r] = load(x + least(top + r, rows - 1) * x_step + left);
            transpose_square(square);
            UNROLLED(r, lanes)
                if (left + r < columns) store(out + (left + r) * out_step + top, square[r], rows - top);
        }
    }
}

// x, out: (examples, size). Moves `blocks` matrices of (rows, columns) in each, transposing them if it
// `turns`.
KERNEL(permute, const float* x, const Offset* x_starts, Int x_step, float* out, const Offset* out_starts,
       Int out_step, Int examples, Int size, Int blocks, Int rows, Int columns, Int turns) {
    for (Int example = 0; example < examples; ++example, x += size, out += size) {
        for (Int block = 0; block < blocks; ++block) {
            const float* from = x + x_starts[block];
            float* to = out + out_starts[block];
            if (turns) {
                turn_block(from, x_step, to, out_step, rows, columns);
            } else {
                for (Int row = 0; row < rows; ++row)
                    copy_run(from + row * x_step, to + row * out_step, columns);
            }
        }
    }
}

}  // namespace
