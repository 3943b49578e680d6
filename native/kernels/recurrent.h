// Recurrent cells over time, forward and backward. With H units and G gates:
//   projected, gates, their gradients: (rows, steps, G * H)    out, previous, g: (rows, steps, H)
//   state: (rows, H), or (rows, 2 * H) with an LSTM's cell     lengths: (rows)
//   memory: (rows, steps, H), an LSTM's cell before the step, or what a GRU's reset gate multiplies. With
//   peepholes it is twice as wide, and has the cell after the step too.
// Everything is 0 at the steps past a row's length.
#pragma once

#include "matmul.h"
#include "movement.h"

namespace {

CHOICES(Cell, simple, gru, lstm);

constexpr Int gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
constexpr Int memory_count(Cell cell, bool extra) {
    return (cell != Cell::simple) + (cell == Cell::lstm && extra);
}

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

    // A step forward has two halves, each taken for all rows, since one long chain of functions would leave
    // the processor waiting. The first leaves its results in `product`. Without `gates`, nothing is kept.
    INLINE void open(Cell cell, const float* x, float* product, float* state, float* gates,
                     float* memory) const {
        for (Int i = 0; i < units; i += lanes) {
            const auto input = [&](int n) { return get(x, n, i) + get(product, n, i); };
            if (cell == Cell::simple) {
                put(product, 0, i, input(0));
            } else if (cell == Cell::gru) {
                const Vec reset = gate(input(0)), update = gate(input(1));
                const Vec remembered = get(product, 2, i) + peek(0, i, splat(1));
                put(product, 0, i, get(x, 2, i) + reset * remembered);
                put(product, 1, i, update);
                if (gates) put(gates, 0, i, reset), put(gates, 1, i, update), put(memory, 0, i, remembered);
            } else {
                const auto peeking = [&](int n, Vec v) {  // Rounded apart, whatever the compiler would fuse.
                    return extra ? input(n) + multiply_add(get(extra, n, i), v, Vec{}) : input(n);
                };
                const Vec before = get(state, 1, i), candidate = squash(input(3));
                const Vec enter = gate(peeking(0, before)), forget = gate(peeking(1, before));
                const Vec after = forget * before + enter * candidate;
                const Vec leave = gate(peeking(2, after));
                put(state, 1, i, after), put(product, 0, i, leave);
                if (!gates) continue;
                put(gates, 0, i, enter), put(gates, 1, i, forget), put(gates, 2, i, leave);
                put(gates, 3, i, candidate), put(memory, 0, i, before);
                if (extra) put(memory, 1, i, after);
            }
        }
    }

    INLINE void close(Cell cell, const float* product, float* state, float* out, float* gates) const {
        for (Int i = 0; i < units; i += lanes) {
            const Vec shown = squash(cell == Cell::lstm ? get(state, 1, i) : get(product, 0, i));
            const Vec h = cell == Cell::lstm  ? get(product, 0, i) * shown
                          : cell == Cell::gru ? shown + get(product, 1, i) * (get(state, 0, i) - shown)
                                              : shown;
            put(state, 0, i, h), put(out, 0, i, h);
            if (gates && cell != Cell::lstm) put(gates, cell == Cell::simple ? 0 : 2, i, shown);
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
                const Vec candidate = get(gates, 3, i), before = get(memory, 0, i);
                const Vec shown = squash(forget * before + enter * candidate);
                const Vec d_leave = gate.slope(dh * shown, leave);
                const Vec dc = get(carried, 1, i) + squash.slope(dh * leave, shown) + peek(2, i, d_leave);
                const Vec d_enter = gate.slope(dc * candidate, enter),
                          d_forget = gate.slope(dc * before, forget);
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

// C (rows, n) from A (rows, k), whose rows lie `a_row` apart, and B in panels of `width`. Unless B's `form`
// is plain, A is given that form in `room`, and `a_rows` is about that.
INLINE void step_product(const float* a, Int a_row, const Offset* a_rows, Form form, float* room,
                         const Offset* counting, const float* b, Int width, float* c, const Offset* c_rows,
                         Int rows, Int n, Int k, Mode mode) {
    if (room) form_rows(a, a_row, room, rows, k, form);
    matmul(room ? room : a, a_rows, counting, b, width, steps_in(form, k) * width, c, c_rows, width, rows, n,
           k, width, least<Int>(k, 512), mode, form);
}

// weight: (H, G * H) in panels of `width`. `state` starts as the initial state and ends as the final one.
// product: (rows, G * H) of working space. left_rows, product_rows: where the rows of `state` and of that
// begin. counting: 0, 1, 2, ... `gates`, `memory` and `previous` are given together, or not at all.
// With a `chunk`, `projected` holds inputs of `features` that are yet to meet `input_weight` and
// `bias`. That is done for so many steps at a time, whose rows begin at `x_rows`, into as much more room
// behind `product`.
KERNEL(recur, Cell cell, Unary activation, float alpha, Unary gate_activation, float gate_alpha, Int reverse,
       const float* projected, const float* weight, const float* extra, const float* lengths, float* state,
       float* out, float* gates, float* memory, float* previous, float* product, Form form, float* room,
       const Offset* left_rows, const Offset* product_rows, const Offset* counting, Int rows, Int steps,
       Int units, Int width, const float* input_weight, Int input_width, Form input_form, const float* bias,
       Int features, const Offset* x_rows, Int chunk) {
    const CellStep cell_step{units, {activation, alpha}, {gate_activation, gate_alpha}, extra};
    const Int wide = gate_count(cell) * units, remembered = memory_count(cell, extra) * units;
    const Int depth = steps_in(input_form, features);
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
                   input_width, 512, Mode::write, input_form, false, 0, 0, 0, 0, bias);
        }
        if (step == 0 && !any_nonzero(state, rows * state_size)) {
            fill(0, product, rows * wide);
        } else if (running) {
            step_product(state, state_size, left_rows, form, room, counting, weight, width, product,
                         product_rows, rows, wide, units, Mode::write);
        }
        const auto advance = [&](Cell cell, const CellStep& step) __attribute__((always_inline)) {
            const auto kept = [&](float* array, Int at, Int size) {
                return gates ? array + at * size : nullptr;
            };
            for (Int row = 0, at = time; row < rows; ++row, at += steps) {
                if (float(time) >= lengths[row]) continue;
                if (gates) copy_run(state + row * state_size, previous + at * units, units);
                const float* x =
                    chunk ? window + (row * chunk + time - opening) * wide : projected + at * wide;
                step.open(cell, x, product + row * wide, state + row * state_size, kept(gates, at, wide),
                          kept(memory, at, remembered));
            }
            for (Int row = 0, at = time; row < rows; ++row, at += steps) {
                if (float(time) < lengths[row]) {
                    step.close(cell, product + row * wide, state + row * state_size, out + at * units,
                               kept(gates, at, wide));
                } else {
                    fill(0, out + at * units, units);
                    if (gates)
                        fill(0, previous + at * units, units), fill(0, memory + at * remembered, remembered);
                }
            }
        };
        // The usual cells get loops without a choice in them.
        const bool usual = activation == Unary::tanh && gate_activation == Unary::sigmoid;
        if (usual && cell == Cell::lstm && !extra) {
            advance(Cell::lstm, {units, {Unary::tanh, 0}, {Unary::sigmoid, 0}, nullptr});
        } else if (usual && cell == Cell::gru) {
            advance(Cell::gru, {units, {Unary::tanh, 0}, {Unary::sigmoid, 0}, extra});
        } else {
            advance(cell, cell_step);
        }
    }
}

// transposed: (G * H, H) in panels of `width`. carried: working space like the state, all zeros at first.
// d_projected may be the same array as gates. d_product is the gradient of h times the weight; except in a
// GRU it is the same array as d_projected. state_rows, left_rows: where the rows of `carried` and of
// `d_product` begin.
KERNEL(recur_gradient, Cell cell, Unary activation, float alpha, Unary gate_activation, float gate_alpha,
       Int reverse, const float* g, const float* transposed, const float* extra, const float* lengths,
       const float* gates, const float* memory, const float* previous, float* carried, float* d_projected,
       float* d_product, Form form, float* room, const Offset* state_rows, const Offset* left_rows,
       const Offset* counting, Int rows, Int steps, Int units, Int width) {
    const CellStep cell_step{units, {activation, alpha}, {gate_activation, gate_alpha}, extra};
    const Int wide = gate_count(cell) * units, remembered = memory_count(cell, extra) * units;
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
            step_product(d_product + time * wide, steps * wide, left_rows, form, room, counting, transposed,
                         width, carried, state_rows, rows, units, wide, Mode::resume);
        }
    }
}

}  // namespace
