// word2vec with negative sampling, on many threads and without races.
//
// In a round, each shard learns from one stretch of the corpus, on copies of just the rows that it needs. The
// copies are then merged into the table, in the shards' order. vectors/training.py has the whole scheme.
//
// The table has `stride` numbers in a row, a multiple of the widest vector. Its rows are the words' vectors,
// their output weights, a row of zeros, and the documents' vectors.
#pragma once

#include "functions.h"
#include "random.h"

namespace {
namespace word2vec {

// vectors/training.py and vectors/settings.py keep to these, and to `pool`.
constexpr int longest_stretch = 2048, most_shards = 16, widest_row = 4096, widest_window = 1000;

// A stretch takes its noise from so many draws, which keeps its rows few. More gave worse vectors, not
// better.
constexpr int pool = 512;

// So many outputs meet so many inputs at once: a word and five others, against a usual window and a document.
constexpr int outputs_at_once = 6, inputs_at_once = 12;
constexpr int errors_room = 16;  // for two inputs, in whole vectors

// What a code of the corpus stands for. Code 0 ends a text. A word is kept if a draw of 31 bits is below
// `keep`.
struct Word {
    Offset row, keep;
};

// The rows that some inputs are to tell apart. The first is the right one if `has_target`, and the rest are
// noise.
struct Outputs {
    float* rows[outputs_at_once];
    bool has_target, has_zeros;
};

// errors: (Inputs, outputs_at_once), the rate times what each probability falls short of its target.
template <int Inputs>
INLINE void find_errors(float* const* inputs, const Outputs& outputs, Int stride, float rate, float* errors) {
    Vec sums[errors_room] = {};
    for (Int at = 0; at < stride; at += lanes) {
        UNROLLED(j, outputs_at_once) {
            const Vec output = load(outputs.rows[j] + at);
            UNROLLED(i, Inputs) {
                Vec& sum = sums[i * outputs_at_once + j];
                sum = multiply_add(load(inputs[i] + at), output, sum);
            }
        }
    }
    UNROLLED(part, (Inputs * outputs_at_once + lanes - 1) / lanes) {
        const Ints place = lane_numbers() + part * lanes;
        const Vec target = ((place == 0) | (place == outputs_at_once)) ? splat(outputs.has_target) : Vec{};
        store(errors + part * lanes, (target - sigmoid(totals(sums + part * lanes))) * rate);
    }
}

// Skip-gram: each of up to `inputs_at_once` inputs predicts the outputs.
INLINE void learn_each(float* const* inputs, int count, const Outputs outputs, Int stride, float rate) {
    float errors[inputs_at_once * outputs_at_once + errors_room];
    for (int i = 0; i + 1 < count; i += 2) {
        find_errors<2>(inputs + i, outputs, stride, rate, errors + i * outputs_at_once);
    }
    if (count % 2) {
        find_errors<1>(inputs + count - 1, outputs, stride, rate, errors + (count - 1) * outputs_at_once);
    }
    for (Int at = 0; at < stride; at += lanes) {
        Vec weights[outputs_at_once], changes[outputs_at_once] = {};
        UNROLLED(j, outputs_at_once) weights[j] = load(outputs.rows[j] + at);
        for (int i = 0; i < count; ++i) {
            const Vec input = load(inputs[i] + at);
            Vec moved = input;
            UNROLLED(j, outputs_at_once) {
                const Vec error = splat(errors[i * outputs_at_once + j]);
                moved = multiply_add(error, weights[j], moved);
                changes[j] = multiply_add(error, input, changes[j]);
            }
            store(inputs[i] + at, moved);
        }
        UNROLLED(j, outputs_at_once) store(outputs.rows[j] + at, load(outputs.rows[j] + at) + changes[j]);
    }
}

INLINE void find_mean(float* const* inputs, int count, Int stride, float* mean) {
    const float share = 1.f / float(count);
    for (Int at = 0; at < stride; at += lanes) {
        Vec sum = load(inputs[0] + at);
        for (int i = 1; i < count; ++i) sum += load(inputs[i] + at);
        store(mean + at, sum * share);
    }
}

// CBOW: `mean` predicts the outputs, and each input takes its whole step. `Frozen` outputs stay as they are.
template <bool Frozen>
INLINE void learn_mean(float* mean, float* const* inputs, int count, const Outputs outputs, Int stride,
                       float rate) {
    float found[errors_room];
    find_errors<1>(&mean, outputs, stride, rate, found);
    Vec errors[outputs_at_once];
    UNROLLED(j, outputs_at_once) errors[j] = splat(found[j]);
    for (Int at = 0; at < stride; at += lanes) {
        const Vec input = load(mean + at);
        Vec change{};
        UNROLLED(j, outputs_at_once) {
            const Vec weights = load(outputs.rows[j] + at);
            change = multiply_add(errors[j], weights, change);
            if (!Frozen) store(outputs.rows[j] + at, multiply_add(errors[j], input, weights));
        }
        for (int i = 0; i < count; ++i) store(inputs[i] + at, load(inputs[i] + at) + change);
    }
}

// The outputs from number `first` on, of a target and `negative` draws. `zeros` fills the room that is left,
// and stands for a draw of the target itself.
template <class Draw>
INLINE Outputs choose_outputs(float* target, Int first, Int negative, float* zeros, Draw draw) {
    Outputs outputs{{target}, first == 0, false};
    UNROLLED(j, outputs_at_once) {
        if (j == 0 && first == 0) continue;
        float* const row = first + j <= negative ? draw() : target;
        outputs.rows[j] = row == target ? zeros : row;
        outputs.has_zeros |= row == target;
    }
    return outputs;
}

// A number from 0 below `count`.
INLINE Int below(Bits bits, Int count) { return Int(bits * std::uint64_t(count) >> 32); }

// The words of a stretch that are kept, and for each the number of its text among those of the stretch.
struct Kept {
    Offset rows[longest_stretch + 1], texts[longest_stretch + 1];
    int count = 0;

    INLINE Kept(const Offset* codes, Int length, const Word* words, Bits key) {
        int kept = 0;
        for (Offset at = 0, text = 0; at < length; ++at) {
            const Word word = words[codes[at]];
            rows[kept] = word.row, texts[kept] = text;
            kept += Offset(mix(key + Bits(at)) >> 1) < word.keep;
            text += codes[at] == 0;
        }
        count = kept;
    }

    // Lists the neighbours of a word in its text, as far as a drawn reach. Returns the end of the list.
    template <class Row>
    INLINE float** neighbours(int centre, Int window, Bits key, float** list, Row row) const {
        const int reach = 1 + int(below(mix(key + Bits(longest_stretch + centre)), window));
        for (int at = most(centre - reach, 0), end = least(centre + reach + 1, count); at < end; ++at) {
            *list = row(at);
            list += (at != centre) & (texts[at] == texts[centre]);
        }
        return list;
    }
};

// Numbers the different rows that a shard needs, from 1. `rows` gets their count, and then the rows.
class Slots {
public:
    INLINE explicit Slots(Offset* rows) : rows_(rows) { rows[0] = 0; }

    INLINE Offset of(Offset row) {
        for (Bits at = Bits(row) * 0x9E3779B1u >> (32 - bits);; at = (at + 1) % (1 << bits)) {
            if (!slots_[at]) rows_[slots_[at] = std::uint16_t(++rows_[0])] = row;
            if (rows_[slots_[at]] == row) return slots_[at];
        }
    }

private:
    static constexpr int bits = 14;
    static_assert(3 * longest_stretch + pool < 1 << bits);
    Offset* rows_;
    std::uint16_t slots_[1 << bits] = {};
};

INLINE void prefetch_row(const float* row, Int stride) {
    for (Int at = 0; at < stride; at += 16) __builtin_prefetch(row + at);
}

INLINE void copy_row(const float* from, float* to, Int stride) {
    for (Int at = 0; at < stride; at += lanes) {
        store(to + at, load(from + at));
        asm("" : "+g"(at));  // Or the loop becomes a call of memcpy.
    }
}

constexpr int rows_ahead = 6;

// codes: (length), the corpus. order: the stretch of each turn, or -1. words: (codes, 2), as `Word`.
// noise: (noise_size) words, each as often as it is to be drawn, in order.
// labels: each text's document, or null. first_texts: the text in which each stretch starts.
// rows, copies: the shard's, as `Slots` lists them and (1 + that many, stride).
KERNEL(learn_stretch, const Offset* codes, Int length, const Offset* order, Int turn, Int stretch,
       const Offset* words, Int vocabulary, const Offset* noise, Int noise_size, const Offset* labels,
       const Offset* first_texts, const float* table, Int stride, Int window, Int negative, Int cbow, Int key,
       float first_rate, float rate_per_turn, Offset* rows, float* copies) {
    Slots slots(rows);
    if (order[turn] < 0) return;
    const Int start = order[turn] * stretch;
    const Bits own_key = key_at(key, turn);
    const Kept kept(codes + start, least(stretch, length - start), reinterpret_cast<const Word*>(words),
                    own_key);

    Offset inputs[longest_stretch], targets[longest_stretch], documents[longest_stretch], drawn[pool];
    for (int at = 0; at < kept.count; ++at) {
        inputs[at] = slots.of(kept.rows[at]);
        targets[at] = slots.of(Offset(vocabulary) + kept.rows[at]);
        if (!labels) continue;
        documents[at] =
            slots.of(Offset(2 * vocabulary + 1) + labels[first_texts[order[turn]] + kept.texts[at]]);
    }
    // One draw from each of `pool` equal parts of the noise. They are then used in turn, by a long odd step.
    for (Int at = 0; at < pool; ++at) {
        drawn[at] = noise[(at * noise_size + below(mix(~own_key + Bits(at)), noise_size)) / pool];
    }
    for (Int at = 0; at < pool; ++at) drawn[at] = slots.of(Offset(vocabulary) + drawn[at]);
    constexpr Bits step = Bits(pool * 382 / 1000) | 1;
    Bits next = own_key;

    const float* const zeros = table + 2 * vocabulary * stride;
    copy_row(zeros, copies, stride);
    for (Int slot = 1, last = rows[0]; slot <= last; ++slot) {
        prefetch_row(table + rows[least(slot + rows_ahead, last)] * stride, stride);
        copy_row(table + rows[slot] * stride, copies + slot * stride, stride);
    }

    const float rate = first_rate + rate_per_turn * float(turn);
    alignas(64) float mean[widest_row];
    float* around[2 * widest_window + 2];
    for (int centre = 0; centre < kept.count; ++centre) {
        if (labels) around[0] = copies + documents[centre] * stride;
        const auto input = [&](int at) { return copies + inputs[at] * stride; };
        const int count = int(kept.neighbours(centre, window, own_key, around + !!labels, input) - around);
        if (!count) continue;
        if (cbow) find_mean(around, count, stride, mean);
        for (Int first = 0; first <= negative; first += outputs_at_once) {
            const Outputs outputs =
                choose_outputs(copies + targets[centre] * stride, first, negative, copies,
                               [&] { return copies + drawn[(next += step) % pool] * stride; });
            for (int done = 0; done < count; done += cbow ? count : inputs_at_once) {
                if (cbow) {
                    learn_mean<false>(mean, around, count, outputs, stride, rate);
                } else {
                    learn_each(around + done, least(count - done, inputs_at_once), outputs, stride, rate);
                }
                if (outputs.has_zeros) copy_row(zeros, copies, stride);
            }
        }
    }
}

// Moves a row by the sum of its copies' changes, scaled by the sum of their squares over the square of their
// sum. Unrelated changes thus add up, and a correction that every shard has made is made just once.
INLINE void merge_row(const float* const* copies, int count, float* row, Int stride) {
    if (count == 1) return copy_row(copies[0], row, stride);
    alignas(64) float sum[widest_row];
    Vec apart{}, together{};
    for (Int at = 0; at < stride; at += lanes) {
        const Vec before = load(row + at);
        Vec change{}, squares{};
        for (int i = 0; i < count; ++i) {
            const Vec own = load(copies[i] + at) - before;
            change += own, squares = multiply_add(own, own, squares);
        }
        store(sum + at, change);
        apart += squares, together = multiply_add(change, change, together);
    }
    const Vec scale = least(splat(1), total(apart) / (total(together) + 1e-30f));
    for (Int at = 0; at < stride; at += lanes)
        store(row + at, multiply_add(load(sum + at), scale, load(row + at)));
}

// Merges the rows of one of `parts`, a power of 2. rows: (shards, capacity). copies: (shards, capacity,
// stride). firsts: a 0 for each row of the table, and left so. room: (shards * capacity, 2), this part's own.
KERNEL(merge_copies, const Offset* rows, const float* copies, Int shards, Int capacity, Int part, Int parts,
       Offset* firsts, Offset* room, float* table, Int stride) {
    // The copies of a row form a chain, in the order of the shards. Link 0 is none.
    struct Link {
        Offset copy, next;
    };
    Link* const links = reinterpret_cast<Link*>(room);
    Offset end = 1;
    for (Int shard = 0; shard < shards; ++shard) {
        for (Int copy = shard * capacity + 1, stop = copy + rows[copy - 1]; copy < stop; ++copy) {
            links[end].copy = Offset(copy);
            end += (rows[copy] >> 4 & (parts - 1)) == part;  // A cache line of `firsts` belongs to one part.
        }
    }
    for (Offset link = end - 1; link > 0; --link) {
        Offset& first = firsts[rows[links[link].copy]];
        links[link].next = first, first = link;
    }
    for (Offset link = 1; link < end; ++link) {
        const Offset ahead = least(link + rows_ahead, end - 1), row_ahead = rows[links[ahead].copy];
        if (firsts[row_ahead] == ahead) {
            prefetch_row(table + row_ahead * stride, stride);
            for (Offset own = ahead; own; own = links[own].next)
                prefetch_row(copies + links[own].copy * stride, stride);
        }
        const Offset row = rows[links[link].copy];
        if (!firsts[row]) continue;
        firsts[row] = 0;
        const float* chain[most_shards];
        int count = 0;
        for (Offset own = link; own; own = links[own].next)
            chain[count++] = copies + links[own].copy * stride;
        merge_row(chain, count, table + row * stride, stride);
    }
}

// One epoch for the vector (stride) of a new document, whose codes lie from bounds[0] to bounds[1]. The other
// arguments are as above, and no draw depends on the other documents.
KERNEL(infer_document, const Offset* codes, const Offset* bounds, const Offset* words, Int vocabulary,
       const Offset* noise, Int noise_size, const float* table, Int stride, Int window, Int negative,
       Int cbow, Int key, Int epoch, float first_rate, float rate_per_epoch, float* vector) {
    const auto row = [&](Int number) { return const_cast<float*>(table) + number * stride; };
    const float rate = first_rate + rate_per_epoch * float(epoch);
    alignas(64) float mean[widest_row];
    float* around[2 * widest_window + 2];
    around[0] = vector;
    for (Int start = bounds[0]; start < bounds[1]; start += longest_stretch) {
        const Bits own_key = key_at(key_at(key, epoch), start - bounds[0]);
        const Kept kept(codes + start, least<Int>(longest_stretch, bounds[1] - start),
                        reinterpret_cast<const Word*>(words), own_key);
        Bits next = ~own_key;
        const auto draw = [&] { return row(vocabulary + noise[below(mix(++next), noise_size)]); };
        const auto input = [&](int at) { return row(kept.rows[at]); };
        for (int centre = 0; centre < kept.count; ++centre) {
            const int count =
                cbow ? int(kept.neighbours(centre, window, own_key, around + 1, input) - around) : 1;
            find_mean(around, count, stride, mean);
            for (Int first = 0; first <= negative; first += outputs_at_once) {
                const Outputs outputs = choose_outputs(row(vocabulary + kept.rows[centre]), first, negative,
                                                       row(2 * vocabulary), draw);
                learn_mean<true>(mean, around, 1, outputs, stride, rate);
            }
        }
    }
}

}  // namespace word2vec

using word2vec::infer_document, word2vec::infer_document_signature;
using word2vec::learn_stretch, word2vec::learn_stretch_signature;
using word2vec::merge_copies, word2vec::merge_copies_signature;

}  // namespace
