// Recurrent cells over time, forward and backward. With H units and G gates:
//   projected, gates, their gradients: (rows, steps, G * H)    out, previous, g: (rows, steps, H)
//   state: (rows, H), or (rows, 2 * H) with an LSTM's cell     lengths: (rows)
//   memory: (rows, steps, 3 * H), an LSTM's cell before, after, and activated; or (rows, steps, H), what a
//   GRU's reset gate multiplies
// Everything is 0 at the steps past a row's length.
#pragma once

#include "matmul.h"
#include "movement.h"

namespace {

CHOICES(Cell, simple, gru, lstm);

constexpr Int gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
constexpr Int memory_count(Cell cell) { return cell == Cell::lstm ? 3 : cell == Cell::gru ? 1 : 0; }

// The two usual functions are inlined; the others cost a call.
struct Squash {
    Unary function;
    float alpha;

    __attribute__((noinline)) Vec other(Vec x) const { return apply(function, x, alpha); }
    __attribute__((noinline)) Vec other_slope(Vec g, Vec y) const {
        return times_slope(function, g, y, alpha);
    }

    INLINE Vec operator()(Vec x) const {
        return function == Unary::sigmoid ? sigmoid(x)
               : function == Unary::tanh  ? hyperbolic_tangent(x)
                                          : other(x);
    }
    INLINE Vec slope(Vec g, Vec y) const {
        if (function == Unary::sigmoid) return times_slope(Unary::sigmoid, g, y, 0);
        return function == Unary::tanh ? times_slope(Unary::tanh, g, y, 0) : other_slope(g, y);
    }
};

// One row's step. Block n of a vector of blocks, each `units` wide, is read and written through get and put.
struct CellStep {
    Int units;
    Squash squash, gate;
    const float* extra;

    INLINE Vec get(const float* blocks, int n, Int i) const { return load(blocks + n * units + i); }
    INLINE void put(float* blocks, int n, Int i, Vec v) const { store(blocks + n * units + i, v, units - i); }
    INLINE Vec peek(int n, Int i, Vec v) const { return extra ? get(extra, n, i) * v : Vec{}; }

    // Each loop is short, so that several of its rounds are in flight at once.
    INLINE void forward(Cell cell, const float* x, const float* product, float* state, float* gates,
                        float* memory) const {
        const auto input = [&](int n, Int i) { return get(x, n, i) + get(product, n, i); };
        if (cell == Cell::simple) {
            for (Int i = 0; i < units; i += lanes) put(gates, 0, i, squash(input(0, i)));
            return copy_run(gates, state, units);
        }
        for (int n = 0; n < 2; ++n) {
            for (Int i = 0; i < units; i += lanes) {
                put(gates, n, i,
                    gate(cell == Cell::lstm ? input(n, i) + peek(n, i, get(state, 1, i)) : input(n, i)));
            }
        }
        if (cell == Cell::gru) {
            for (Int i = 0; i < units; i += lanes) {
                const Vec remembered = get(product, 2, i) + peek(0, i, splat(1));
                const Vec candidate = squash(get(x, 2, i) + get(gates, 0, i) * remembered);
                put(memory, 0, i, remembered), put(gates, 2, i, candidate);
                put(state, 0, i, candidate + get(gates, 1, i) * (get(state, 0, i) - candidate));
            }
            return;
        }
        for (Int i = 0; i < units; i += lanes) {
            const Vec before = get(state, 1, i), candidate = squash(input(3, i));
            const Vec after = get(gates, 1, i) * before + get(gates, 0, i) * candidate;
            put(gates, 3, i, candidate), put(memory, 0, i, before), put(memory, 1, i, after),
                put(state, 1, i, after);
        }
        for (Int i = 0; i < units; i += lanes)
            put(gates, 2, i, gate(input(2, i) + peek(2, i, get(state, 1, i))));
        for (Int i = 0; i < units; i += lanes) {
            const Vec shown = squash(get(state, 1, i));
            put(memory, 2, i, shown), put(state, 0, i, get(gates, 2, i) * shown);
        }
    }

    // `carried` is the state's gradient. It is left without the part that comes through the recurrent
    // weights.
    INLINE void backward(Cell cell, const float* g, const float* gates, const float* memory,
                         const float* previous, float* carried, float* dx, float* d_product) const {
        for (Int i = 0; i < units; i += lanes) {
            const Vec dh = get(g, 0, i) + get(carried, 0, i);
            put(carried, 0, i, cell == Cell::gru ? dh * get(gates, 1, i) : Vec{});
            if (cell == Cell::simple) {
                put(dx, 0, i, squash.slope(dh, get(gates, 0, i)));
            } else if (cell == Cell::gru) {
                const Vec reset = get(gates, 0, i), update = get(gates, 1, i), candidate = get(gates, 2, i);
                const Vec d_candidate = squash.slope(dh * (1 - update), candidate);
                const Vec d_reset = gate.slope(d_candidate * get(memory, 0, i), reset);
                const Vec d_update = gate.slope(dh * (get(previous, 0, i) - candidate), update);
                put(dx, 0, i, d_reset), put(dx, 1, i, d_update), put(dx, 2, i, d_candidate);
                put(d_product, 0, i, d_reset), put(d_product, 1, i, d_update),
                    put(d_product, 2, i, d_candidate * reset);
            } else {
                const Vec enter = get(gates, 0, i), forget = get(gates, 1, i), leave = get(gates, 2, i);
                const Vec candidate = get(gates, 3, i), shown = get(memory, 2, i);
                const Vec d_leave = gate.slope(dh * shown, leave);
                const Vec dc = get(carried, 1, i) + squash.slope(dh * leave, shown) + peek(2, i, d_leave);
                const Vec d_enter = gate.slope(dc * candidate, enter),
                          d_forget = gate.slope(dc * get(memory, 0, i), forget);
                put(dx, 0, i, d_enter), put(dx, 1, i, d_forget), put(dx, 2, i, d_leave);
                put(dx, 3, i, squash.slope(dc * enter, candidate));
                put(carried, 1, i, dc * forget + peek(0, i, d_enter) + peek(1, i, d_forget));
            }
        }
    }
};

INLINE bool any_running(const float* lengths, Int rows, Int time) {
    for (Int row = 0; row < rows; ++row) {
        if (float(time) < lengths[row]) return true;
    }
    return false;
}

// C (rows, n) from A (rows, k), whose rows lie `a_row` apart, and B in panels of `width`. If there is room
// for A in `pairs`, B holds pairs. Then `a_rows` is about that room.
INLINE void step_product(const float* a, Int a_row, const Offset* a_rows, float* pairs,
                         const Offset* counting, const float* b, Int width, float* c, const Offset* c_rows,
                         Int rows, Int n, Int k, Mode mode) {
    if (pairs) pair_columns(a, a_row, pairs, rows, k);
    matmul(pairs ? pairs : a, a_rows, counting, b, width, (pairs ? (k + 1) / 2 : k) * width, c, c_rows, width,
           rows, n, k, width, least<Int>(k, 512), mode, pairs != nullptr);
}

// weight: (H, G * H) in panels of `width`. `state` starts as the initial state and ends as the final one.
// product: (rows, G * H) of working space. left_rows, product_rows: where the rows of `state` and of that
// begin. counting: 0, 1, 2, ... Without `previous`, gates and memory are working space for a single step of
// one row. With a `chunk`, `projected` holds inputs of `features` that are yet to meet `input_weight` and
// `bias`. That is done for so many steps at a time, whose rows begin at `x_rows`, into as much more room
// behind `product`.
KERNEL(recur, Cell cell, Unary activation, float alpha, Unary gate_activation, float gate_alpha, Int reverse,
       const float* projected, const float* weight, const float* extra, const float* lengths, float* state,
       float* out, float* gates, float* memory, float* previous, float* product, float* pairs,
       const Offset* left_rows, const Offset* product_rows, const Offset* counting, Int rows, Int steps,
       Int units, Int width, const float* input_weight, Int input_width, Int input_pairs, const float* bias,
       Int features, const Offset* x_rows, Int chunk) {
    const CellStep cell_step{units, {activation, alpha}, {gate_activation, gate_alpha}, extra};
    const Int wide = gate_count(cell) * units, remembered = memory_count(cell) * units;
    const Int depth = (features + input_pairs) >> input_pairs;
    float* const window = product + rows * wide;
    Int opening = steps;  // the first step that the window holds
    const Int state_size = cell == Cell::lstm ? 2 * units : units;
    for (Int step = 0; step < steps; ++step) {
        const Int time = reverse ? steps - 1 - step : step;
        const bool running = any_running(lengths, rows, time);
        if (running && chunk && (time < opening || time >= opening + chunk)) {
            opening = reverse ? most<Int>(time + 1 - chunk, 0) : least(time, steps - chunk);
            matmul(projected + opening * depth, x_rows, counting, input_weight, input_width,
                   depth * input_width, window, product_rows, input_width, rows * chunk, wide, features,
                   input_width, 512, Mode::write, input_pairs, false, 0, 0, 0, 0, bias);
        }
        if (step == 0 && !any_nonzero(state, rows * state_size)) {
            fill(0, product, rows * wide);
        } else if (running) {
            step_product(state, state_size, left_rows, pairs, counting, weight, width, product, product_rows,
                         rows, wide, units, Mode::write);
        }
        for (Int row = 0; row < rows; ++row) {
            const Int at = row * steps + time, kept = previous ? at : 0;
            float* h = state + row * state_size;
            if (float(time) < lengths[row]) {
                if (previous) copy_run(h, previous + at * units, units);
                const float* x =
                    chunk ? window + (row * chunk + time - opening) * wide : projected + at * wide;
                cell_step.forward(cell, x, product + row * wide, h, gates + kept * wide,
                                  memory + kept * remembered);
                copy_run(h, out + at * units, units);
            } else {
                fill(0, out + at * units, units);
                if (previous)
                    fill(0, previous + at * units, units), fill(0, memory + at * remembered, remembered);
            }
        }
    }
}

// transposed: (G * H, H) in panels of `width`. carried: working space like the state, all zeros at first.
// d_product is the gradient of h times the weight; except in a GRU it is the same array as d_projected.
// state_rows, left_rows: where the rows of `carried` and of `d_product` begin.
KERNEL(recur_gradient, Cell cell, Unary activation, float alpha, Unary gate_activation, float gate_alpha,
       Int reverse, const float* g, const float* transposed, const float* extra, const float* lengths,
       const float* gates, const float* memory, const float* previous, float* carried, float* d_projected,
       float* d_product, float* pairs, const Offset* state_rows, const Offset* left_rows,
       const Offset* counting, Int rows, Int steps, Int units, Int width) {
    const CellStep cell_step{units, {activation, alpha}, {gate_activation, gate_alpha}, extra};
    const Int wide = gate_count(cell) * units, remembered = memory_count(cell) * units;
    for (Int step = 0; step < steps; ++step) {
        const Int time = reverse ? step : steps - 1 - step;
        for (Int row = 0; row < rows; ++row) {
            const Int at = row * steps + time;
            if (float(time) < lengths[row]) {
                cell_step.backward(cell, g + at * units, gates + at * wide, memory + at * remembered,
                                   previous + at * units, carried + state_rows[row], d_projected + at * wide,
                                   d_product + at * wide);
            } else {
                fill(0, d_projected + at * wide, wide), fill(0, d_product + at * wide, wide);
            }
        }
        if (step + 1 < steps && any_running(lengths, rows, time)) {
            step_product(d_product + time * wide, steps * wide, left_rows, pairs, counting, transposed, width,
                         carried, state_rows, rows, units, wide, Mode::resume);
        }
    }
}

}  // namespace
