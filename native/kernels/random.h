// The counter hash of graph/random.py, and what is drawn from it.
#pragma once

#include "../vector.h"

namespace {

template <class T>
INLINE T mix(T bits) {
    bits = (bits ^ (bits >> 16)) * 0x7FEB352Du;
    bits = (bits ^ (bits >> 15)) * 0x846CA68Bu;
    return bits ^ (bits >> 16);
}

INLINE Bits key_at(Int key, Int time) { return mix(mix(Bits(time)) ^ Bits(key)); }

// 24 random bits for each of the indices from `index` on.
INLINE Ints draw(Bits key, Int index) {
    return Ints(mix(mix(BitsVec(lane_numbers()) + Bits(index)) ^ key) >> 8);
}

// out: (count), whose first number has the global index `index`.
KERNEL(uniform, Int key, Int step, Int index, float* out, Int count) {
    const Bits now = key_at(key, step);
    for (Int i = 0; i < count; i += lanes) {
        store(out + i, __builtin_convertvector(draw(now, index + i), Vec) * (1.f / (1 << 24)), count - i);
    }
}

// x, out: (count). A value is dropped where its draw is below `threshold`.
KERNEL(dropout, Int key, Int step, Int index, Int threshold, float scale, const float* x, float* out,
       Int count) {
    const Bits now = key_at(key, step);
    for (Int i = 0; i < count; i += lanes) {
        store(out + i, draw(now, index + i) < Offset(threshold) ? Vec{} : load(x + i) * scale, count - i);
    }
}

// order: (count), the rows at the positions from `position` on of an epoch over `rows` rows.
KERNEL(row_order, Int shuffle, Int key, Int epoch, Int position, Int rows, Bits* order, Int count) {
    constexpr int rounds = 8;
    const int bits = 32 - __builtin_clz(Bits(rows - 1) | 8);
    Bits keys[rounds];
    for (int round = 0; shuffle && round < rounds; ++round) keys[round] = mix(key_at(key, epoch) + round);
    for (Int i = 0; i < count; i += lanes) {
        BitsVec index = BitsVec(lane_numbers()) + Bits(position + i);
        for (Vec pending = first(splat(shuffle), count - i); shuffle && largest(pending)[0] > 0;) {
            BitsVec next = index;
            for (int round = 0, low_bits = bits / 2; round < rounds; ++round, low_bits = bits - low_bits) {
                const BitsVec low = next & ((1u << low_bits) - 1),
                              high = (next >> low_bits) ^ mix(low ^ keys[round]);
                next = (low << (bits - low_bits)) | (high & ((1u << (bits - low_bits)) - 1));
            }
            index = pending > 0 ? next : index;
            pending = index >= Bits(rows) ? pending : Vec{};
        }
        store(order + i, Vec(index), count - i);
    }
}

}  // namespace
