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
        const auto square_mean = [&](int moment, Vec v) {
            return set(moment, keep2 * get(moment) + take2 * v * v);
        };
        switch (updater) {
            case Updater::sgd: return rate * g;
            case Updater::nesterovs: return rate * g - keep1 * set(0, keep1 * get(0) - rate * g);
            case Updater::ada_grad: return rate * g / (root(set(0, get(0) + g * g)) + eps);
            case Updater::rms_prop: return rate * g / (root(square_mean(0, g)) + eps);
            case Updater::ada_delta: {
                const Vec step = g * root((get(1) + eps) / (square_mean(0, g) + eps));
                return square_mean(1, step), rate * step;
            }
            default: break;
        }
        const Vec mean = set(0, keep1 * get(0) + take1 * g);
        switch (updater) {
            case Updater::ada_max: return rate * mean / set(1, most(keep2 * get(1), absolute(g)) + eps);
            case Updater::nadam: return rate * (keep1 * mean + take1 * g) / (root(square_mean(1, g)) + eps);
            case Updater::amsgrad: return rate * mean / (root(set(2, most(square_mean(1, g), get(2)))) + eps);
            default: return rate * mean / (root(square_mean(1, g)) + eps);
        }
    }
};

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
    const float factor = scale ? *scale : 1, bound = limit > 0 ? limit : infinity,
                decay = weight_decay * coefficients[0];
    Vec distances{}, squares{};
    // Extras: 0 for none, 1 for l2 alone, 2 for all.
    const auto run = [&]<int U, int Extras>() {
        const auto one = [&](Int i, Int room) __attribute__((always_inline)) {
            Vec g = load(gradient + i), w = load(weights + i);
            for (Int part = 1; part < parts; ++part) g += load(gradient + part * stride + i);
            if (room < lanes) g = first(g, room);
            if (Extras == 2) g = clamp(g * factor, -bound, bound) + l1 * sign(w), distances += absolute(w);
            if (Extras) g += l2 * w, squares += w * w;
            if (Extras == 2) w -= decay * w;
            store(weights + i, w - step.change(Updater(U), g, i));
        };
        Int i = 0;
        for (; i + lanes <= count; i += lanes) one(i, lanes);
        if (i < count) one(i, count - i);
    };
    with_constant<0, last_Updater>(Int(updater), [&]<int U>() {
        const int extras = scale || limit > 0 || l1 > 0 || weight_decay > 0 ? 2 : l2 > 0;
        with_constant<0, 2>(extras, [&]<int Extras>() { run.template operator()<U, Extras>(); });
    });
    if (penalty) *penalty = total(l1 * distances + (l2 + weight_decay) / 2 * squares)[0];
}

}  // namespace
