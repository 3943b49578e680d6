// Attention, for one block of queries and one of keys at a time, so that no more scores than that exist.
//
// A block of scores is (keys, queries): with the queries along the lanes, a softmax needs no sum across a
// vector. The forward pass keeps each query's largest score and the reciprocal of its sum, from which the
// backward pass computes the weights again. No result depends on the padding, or on which task made it.
#pragma once

#include "axes.h"
#include "random.h"

namespace {

constexpr Int query_block = widest_tile * lanes, key_block = 64;
static_assert(query_block <= key_block);

// query: (queries, heads * size). key: (keys, heads * size). value: (keys, heads * value_size).
// A weight is dropped where its draw is below `threshold`.
struct AttentionShape {
    Offset heads, size, value_size, queries, keys, causal, threshold;
    Bits key;
};

// One head of one example, and the block of its queries that is being worked on.
struct Head {
    const AttentionShape& shape;
    const Offset* counting;
    float scale, kept_scale;
    Bits now;
    Int width, value_width;
    Offset key_rows[key_block], value_rows[key_block], block_rows[key_block];
    // How many queries and keys exist, and where the head starts in each kind of array.
    Int queries, keys, query_at, key_at, value_at, out_at, matrix;
    Int top, height, columns;

    Head(const AttentionShape& shape, const Offset* counting, float scale, float kept_scale, Bits now)
        : shape(shape), counting(counting), scale(scale), kept_scale(kept_scale), now(now) {
        width = shape.heads * shape.size, value_width = shape.heads * shape.value_size;
        for (Int i = 0; i < key_block; ++i) {
            key_rows[i] = Offset(i * width), value_rows[i] = Offset(i * value_width);
            block_rows[i] = Offset(i * query_block);
        }
    }

    static Int steps(float length, Int room) { return length > 0 ? Int(least(length, float(room))) : 0; }

    // `first_row` is where row 0 lies in the batch, which the draws go by.
    void choose(Int first_row, Int row, Int head, const float* query_lengths, const float* key_lengths) {
        keys = steps(key_lengths[row], shape.keys);
        queries = keys ? steps(query_lengths[row], shape.queries) : 0;
        query_at = row * shape.queries * width + head * shape.size;
        key_at = row * shape.keys * width + head * shape.size;
        value_at = row * shape.keys * value_width + head * shape.value_size;
        out_at = row * shape.queries * value_width + head * shape.value_size;
        matrix = (first_row + row) * shape.heads + head;
    }

    void choose_block(Int first_query) {
        top = first_query, height = most<Int>(least(query_block, queries - top), 0);
        columns = (height + lanes - 1) / lanes * lanes;
    }

    Int keys_seen() const { return !height ? 0 : shape.causal ? least(keys, top + height) : keys; }

    // Whether some of the block's queries come before some of these keys.
    bool hides(Int key, Int count) const { return shape.causal && key + count - 1 > top; }

    INLINE Ints times(Int column) const { return lane_numbers() + Offset(top + column); }

    // The factor that dropout gives the weights of a key.
    INLINE Vec kept(Int column, Int key) const {
        const BitsVec index = (BitsVec(times(column)) + Bits(matrix * shape.queries)) * Bits(shape.keys);
        const Ints draws = Ints(mix(mix(index + Bits(key)) ^ now) >> 8);
        return draws < shape.threshold ? Vec{} : splat(kept_scale);
    }

    INLINE Vec power(Vec score, Vec largest) const {
        const auto [whole, rest] = split_exponential(most((score - largest) * scale, splat(-88)));
        return multiply_add(whole, rest, whole);
    }

    // From the block's rows of x, `step` apart, to (size, columns), padded with zeros.
    void turn(const float* x, Int step, Int size, float* out) const {
        transpose(x + top * step, step, 0, out, columns, 0, height, size);
    }

    // out (count, columns) = x (count, size) times turned (size, columns).
    void compare(const float* x, const Offset* rows, Int count, const float* turned, Int size,
                 float* out) const {
        multiply(x, rows, counting, turned, columns, out, block_rows, count, columns, size, Mode::write);
    }
};

INLINE void clear_rows(float* x, Int step, Int from, Int to, Int size) {
    for (Int row = from; row < to; ++row) fill(0, x + row * step, size);
}

INLINE void scale_rows(float* x, Int step, const float* factors, Int rows, Int size) {
    for (Int row = 0; row < rows; ++row, x += step) {
        for (Int i = 0; i < size; i += lanes) store(x + i, load(x + i) * factors[row], size - i);
    }
}

// Turns `count` keys' scores into powers of e. What earlier keys gave must then be multiplied by `shrink`.
template <bool Drops>
INLINE void weigh(const Head& h, float* scores, Int key, Int count, float* largest, float* sums,
                  float* shrink) {
    for (Int column = 0; column < h.columns; column += lanes) {
        float* const own = scores + column;
        for (Int i = 0; h.hides(key, count) && i < count; ++i) {
            float* const at = own + i * query_block;
            store(at, h.times(column) < Offset(key + i) ? splat(-infinity) : load(at));
        }
        const Vec before = key ? load(largest + column) : load(own);
        Vec top = before, other = load(own + (count - 1) * query_block), sum{};
        for (Int i = 0; i + 1 < count; i += 2) {
            top = most(top, load(own + i * query_block));
            other = most(other, load(own + (i + 1) * query_block));
        }
        top = most(top, other);
#pragma GCC unroll 2
        for (Int i = 0; i < count; ++i) {
            const Vec weight = h.power(load(own + i * query_block), top);
            sum += weight;
            store(own + i * query_block, Drops ? weight * h.kept(column, key + i) : weight);
        }
        if (key) {
            const Vec factor = h.power(before, top);
            store(shrink + column, factor);
            sum += load(sums + column) * factor;
        }
        store(largest + column, top);
        store(sums + column, sum);
    }
}

// out: (rows, queries, heads * value_size). kept: (rows, heads, 2, queries), for the backward pass.
// work: (size + key_block, query_block). Of each example's blocks of queries, head after head, it does
// `count` from `first` on.
KERNEL(attend, const AttentionShape* shape, const Offset* counting, float scale, float kept_scale, Int step,
       const float* query, const float* key, const float* value, const float* query_lengths,
       const float* key_lengths, float* out, float* kept, float* work, Int first_row, Int rows, Int first,
       Int count) {
    Head h(*shape, counting, scale, kept_scale, key_at(shape->key, step));
    const Int blocks = (shape->queries + query_block - 1) / query_block, size = shape->value_size;
    float *const scores = work, *const turned = work + key_block * query_block;
    alignas(Vec) float largest[query_block], sums[query_block], shrink[query_block];
    for (Int row = 0; row < rows; ++row) {
        for (Int item = first; item < first + count; ++item) {
            h.choose(first_row, row, item / blocks, query_lengths, key_lengths);
            h.choose_block(item % blocks * query_block);
            float* const to = out + h.out_at + h.top * h.value_width;
            clear_rows(to, h.value_width, h.height, least<Int>(query_block, shape->queries - h.top), size);
            if (!h.height) continue;
            h.turn(query + h.query_at, h.width, shape->size, turned);
            for (Int from = 0, seen = h.keys_seen(); from < seen; from += key_block) {
                const Int keys = least(key_block, seen - from);
                h.compare(key + h.key_at + from * h.width, h.key_rows, keys, turned, shape->size, scores);
                shape->threshold ? weigh<true>(h, scores, from, keys, largest, sums, shrink)
                                 : weigh<false>(h, scores, from, keys, largest, sums, shrink);
                if (from) scale_rows(to, h.value_width, shrink, h.height, size);
                multiply(scores, counting, h.block_rows, value + h.value_at + from * h.value_width,
                         h.value_width, to, h.value_rows, h.height, size, keys,
                         from ? Mode::resume : Mode::write);
            }
            for (Int i = 0; i < h.columns; i += lanes) store(sums + i, 1 / load(sums + i));
            scale_rows(to, h.value_width, sums, h.height, size);
            float* const notes = kept + (h.matrix - first_row * shape->heads) * 2 * shape->queries + h.top;
            copy_run(largest, notes, h.height);
            copy_run(sums, notes + shape->queries, h.height);
        }
    }
}

// Turns scores into the weights that met the values, and the gradient of those weights into that of the
// scores. `mean` is each query's weighted mean of that gradient.
template <bool Drops, bool Hides>
INLINE void unweigh(const Head& h, float* scores, float* slopes, Int key, Int count, const float* notes,
                    const float* means) {
    for (Int column = 0; column < h.columns; column += lanes) {
        const Vec top = load(notes + column), share = load(notes + h.shape.queries + column);
        const Vec mean = load(means + column);
#pragma GCC unroll 2
        for (Int i = 0; i < count; ++i) {
            const Int at = i * query_block + column;
            Vec weight = h.power(load(scores + at), top) * share;
            if (Hides) weight = h.times(column) < Offset(key + i) ? Vec{} : weight;
            const Vec kept = Drops ? h.kept(column, key + i) : splat(1);
            store(slopes + at, (load(slopes + at) * kept - mean) * weight * h.scale);
            store(scores + at, weight * kept);
        }
    }
}

// g is the gradient of `out`. work: (size + 2 * value_size + 2 * key_block, query_block). Of each example's
// heads it does `count` from `first` on.
KERNEL(attend_gradient, const AttentionShape* shape, const Offset* counting, float scale, float kept_scale,
       Int step, const float* query, const float* key, const float* value, const float* query_lengths,
       const float* key_lengths, const float* out, const float* kept, const float* g, float* d_query,
       float* d_key, float* d_value, float* work, Int first_row, Int rows, Int first, Int count) {
    Head h(*shape, counting, scale, kept_scale, key_at(shape->key, step));
    const Int size = shape->size, value_size = shape->value_size;
    float *const scores = work, *const slopes = scores + key_block * query_block;
    float *const turned = slopes + key_block * query_block, *const turned_g = turned + size * query_block;
    float* const turned_out = turned_g + value_size * query_block;
    alignas(Vec) float means[query_block];
    for (Int row = 0; row < rows; ++row) {
        for (Int head = first; head < first + count; ++head) {
            h.choose(first_row, row, head, query_lengths, key_lengths);
            Int reached = 0;  // The keys before this have a gradient to add to.
            for (h.choose_block(0); h.height; h.choose_block(h.top + query_block)) {
                const float* const notes = kept + (row * shape->heads + head) * 2 * shape->queries + h.top;
                const Int query_at = h.query_at + h.top * h.width, out_at = h.out_at + h.top * h.value_width;
                h.turn(query + h.query_at, h.width, size, turned);
                h.turn(g + h.out_at, h.value_width, value_size, turned_g);
                h.turn(out + h.out_at, h.value_width, value_size, turned_out);
                for (Int column = 0; column < h.columns; column += lanes) {
                    Vec sum{};
                    for (Int at = column; at < value_size * h.columns; at += h.columns)
                        sum = multiply_add(load(turned_g + at), load(turned_out + at), sum);
                    store(means + column, sum);
                }
                for (Int from = 0, seen = h.keys_seen(), keys; from < seen; from += keys) {
                    keys = least(key_block, (from < reached ? reached : seen) - from);
                    const Int key_at = h.key_at + from * h.width,
                              value_at = h.value_at + from * h.value_width;
                    h.compare(key + key_at, h.key_rows, keys, turned, size, scores);
                    h.compare(value + value_at, h.value_rows, keys, turned_g, value_size, slopes);
                    with_constant<0, 3>((shape->threshold != 0) * 2 + h.hides(from, keys), [&]<int Case>() {
                        unweigh<Case / 2, Case % 2>(h, scores, slopes, from, keys, notes, means);
                    });
                    const Mode mode = from < reached ? Mode::resume : Mode::write;
                    multiply(scores, h.block_rows, counting, g + out_at, h.value_width, d_value + value_at,
                             h.value_rows, keys, value_size, h.height, mode);
                    multiply(slopes, h.block_rows, counting, query + query_at, h.width, d_key + key_at,
                             h.key_rows, keys, size, h.height, mode);
                    multiply(slopes, counting, h.block_rows, key + key_at, h.width, d_query + query_at,
                             h.key_rows, h.height, size, keys, from ? Mode::resume : Mode::write);
                }
                reached = h.keys_seen();
            }
            clear_rows(d_query + h.query_at, h.width, h.queries, shape->queries, size);
            clear_rows(d_key + h.key_at, h.width, reached, shape->keys, size);
            clear_rows(d_value + h.value_at, h.value_width, reached, shape->keys, value_size);
        }
    }
}

}  // namespace
