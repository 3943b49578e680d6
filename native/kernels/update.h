// The updaters, in place. Padding in a weight's panels has a gradient of 0 and so stays 0.
#pragma once

#include "functions.h"

namespace {

CHOICES(Updater, sgd, nesterovs, adam, ada_max, nadam, amsgrad, ada_grad, rms_prop, ada_delta);

struct Step {
    float rate, eps, keep1, take1, keep2, take2;
    float* moments[3];

    // What to take off the weights at i, given their gradient. Stores the new moments.
    INLINE Vec change(Updater updater, Vec g, Int i) const {
        const auto get = [&](int moment) { return load(moments[moment] + i); };
        const auto set = [&](int moment, Vec v) { return store(moments[moment] + i, v), v; };
        return change(updater, g, get, set);
    }

    template <class Get, class Set>
    INLINE Vec change(Updater updater, Vec g, Get&& get, Set&& set) const {
        const auto square_mean = [&](int moment, Vec v) {
            return set(moment, keep2 * get(moment) + take2 * v * v);
        };
        const auto over_root = [&](Vec v, Vec square) { return rate * v / (root(square) + eps); };
        switch (updater) {
            case Updater::sgd: return rate * g;
            case Updater::nesterovs: return rate * g - keep1 * set(0, keep1 * get(0) - rate * g);
            case Updater::ada_grad: return over_root(g, set(0, get(0) + g * g));
            case Updater::rms_prop: return over_root(g, square_mean(0, g));
            case Updater::ada_delta: {
                const Vec step = g * root((get(1) + eps) / (square_mean(0, g) + eps));
                return square_mean(1, step), rate * step;
            }
            default: break;
        }
        const Vec mean = set(0, keep1 * get(0) + take1 * g);
        switch (updater) {
            case Updater::ada_max: return rate * mean / set(1, most(keep2 * get(1), absolute(g)) + eps);
            case Updater::nadam: return over_root(keep1 * mean + take1 * g, square_mean(1, g));
            case Updater::amsgrad: return over_root(mean, set(2, most(square_mean(1, g), get(2))));
            default: return over_root(mean, square_mean(1, g));
        }
    }
};

struct Penalties {
    float factor, bound, l1, l2, decay, half_squares;

    static INLINE Penalties of(const float* scale, float limit, float l1, float l2, float weight_decay,
                               float lr) {
        return {scale ? *scale : 1, limit > 0 ? limit : infinity, l1, l2,
                weight_decay * lr,  (l2 + weight_decay) / 2};
    }
};

// Extras: 0 for none, 1 for l2 alone, 2 for all. The settings are copies, so that no store can change them
// and they stay in registers. Returns the weights' part of the score.
template <Updater U, int Extras>
__attribute__((noinline)) float update_run(const Step& given, const Penalties& given_penalties,
                                           float* weights, const float* gradient, Int parts, Int stride,
                                           Int count) {
    const Step step = given;
    const Penalties p = given_penalties;
    Vec distances{}, squares{};
    const auto one = [&](Int i, Vec g) __attribute__((always_inline)) {
        Vec w = load(weights + i);
        if (Extras == 2)
            g = clamp(g * p.factor, -p.bound, p.bound) + p.l1 * sign(w), distances += absolute(w);
        if (Extras) g += p.l2 * w, squares += w * w;
        if (Extras == 2) w -= p.decay * w;
        store(weights + i, w - step.change(U, g, i));
    };
    Int i = 0;
    if (parts <= 1) {
        for (; i + lanes <= count; i += lanes) one(i, load(gradient + i));
    }
    for (; i < count; i += lanes) {
        Vec g = load(gradient + i);
        for (Int part = 1; part < parts; ++part) g += load(gradient + part * stride + i);
        one(i, first(g, count - i));
    }
    return total(p.l1 * distances + p.half_squares * squares)[0];
}

// weights and moments: (count), padded with zeros to whole vectors, and written in whole vectors.
// gradient: (parts, count) with `stride` between the parts, which are added in order.
// coefficients: the learning rate, the corrected rate, epsilon. scale: if any, multiplies the gradient.
// limit: if positive, clips the gradient. penalty: if any, is given these weights' part of the score.
KERNEL(update, Updater updater, float* weights, float* moment0, float* moment1, float* moment2,
       const float* gradient, Int parts, Int stride, Int count, const float* coefficients, float keep1,
       float take1, float keep2, float take2, const float* scale, float limit, float l1, float l2,
       float weight_decay, float* penalty) {
    const Step step{
        coefficients[1], coefficients[2], keep1, take1, keep2, take2, {moment0, moment1, moment2}};
    const Penalties penalties = Penalties::of(scale, limit, l1, l2, weight_decay, coefficients[0]);
    const int extras = scale || limit > 0 || l1 > 0 || weight_decay > 0 ? 2 : l2 > 0;
    with_constant<0, last_Updater>(Int(updater), [&]<int U>() {
        with_constant<0, 2>(extras, [&]<int Extras>() {
            const float score =
                update_run<Updater(U), Extras>(step, penalties, weights, gradient, parts, stride, count);
            if (penalty) *penalty = score;
        });
    });
}

}  // namespace
