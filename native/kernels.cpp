// Compiled once for each instruction set. LAMELLA_TABLE names the one symbol that a build exports.
#include "kernels/attention.h"
#include "kernels/axes.h"
#include "kernels/bag_updates.h"
#include "kernels/bags.h"
#include "kernels/both_gradients.h"
#include "kernels/elementwise.h"
#include "kernels/matmul.h"
#include "kernels/movement.h"
#include "kernels/norms.h"
#include "kernels/ramps.h"
#include "kernels/random.h"
#include "kernels/recurrent.h"
#include "kernels/skipping.h"
#include "kernels/sparse.h"
#include "kernels/sums.h"
#include "kernels/update.h"
#include "kernels/windows.h"
#include "kernels/winograd.h"
#include "kernels/word_vectors.h"

namespace {

template <class T>
INLINE T from_word(Int word) {
    return T(word);
}

template <>
INLINE float from_word<float>(Int word) {
    return __builtin_bit_cast(float, Bits(word));
}

template <class... Parameters, std::size_t... Position>
INLINE void spread(void (*function)(Parameters...), const Int* words, std::index_sequence<Position...>) {
    function(from_word<Parameters>(words[Position])...);
}

template <class... Parameters>
constexpr auto positions(void (*)(Parameters...)) {
    return std::index_sequence_for<Parameters...>{};
}

template <auto Function>
void call(const Int* words) {
    spread(Function, words, positions(Function));
}

#define ENTRY(name) {#name, name##_signature, call<name>}
#define ENUMERATION(Name) {#Name, Name##_signature, nullptr}

// clang-format off
constexpr lamella::Kernel kernels[] = {
    ENUMERATION(Unary), ENUMERATION(Binary), ENUMERATION(Mode), ENUMERATION(Term), ENUMERATION(Cell),
    ENUMERATION(Updater), ENUMERATION(Run), ENUMERATION(Form),
    ENTRY(unary), ENTRY(slope), ENTRY(binary), ENTRY(affine), ENTRY(number), ENTRY(fill),
    ENTRY(matmul), ENTRY(pack), ENTRY(transpose), ENTRY(into_tiles), ENTRY(from_tiles),
    ENTRY(form_rows), ENTRY(in_fours), ENTRY(with_choices),
    ENTRY(mark_rows), ENTRY(mark_columns), ENTRY(skipping_matmul), ENTRY(both_gradients),
    ENTRY(spread_dots),
    ENTRY(list_entries), ENTRY(sum_outward), ENTRY(entry_matmul), ENTRY(entry_gradient), ENTRY(sum_inward),
    ENTRY(list_by_channel), ENTRY(list_by_pixel), ENTRY(sparse_matmul),
    ENTRY(max_pool), ENTRY(max_unpool), ENTRY(window_sum), ENTRY(window_products),
    ENTRY(sum), ENTRY(softmax), ENTRY(cross_entropy), ENTRY(cross_entropy_gradient),
    ENTRY(gather), ENTRY(copy), ENTRY(pad), ENTRY(one_step), ENTRY(take), ENTRY(untake),
    ENTRY(lookup), ENTRY(lookup_gradient), ENTRY(warp),
    ENTRY(gather_spans), ENTRY(padded_spans), ENTRY(bag), ENTRY(scatter_entries),
    ENTRY(bin_entries), ENTRY(list_used), ENTRY(sum_used), ENTRY(count_idle), ENTRY(tick), ENTRY(update_used),
    ENTRY(learn_stretch), ENTRY(merge_copies), ENTRY(infer_document),
    ENTRY(list_changed), ENTRY(keep_changed),
    ENTRY(uniform), ENTRY(dropout), ENTRY(row_order),
    ENTRY(permute), ENTRY(products), ENTRY(attend), ENTRY(attend_gradient),
    ENTRY(layer_norm), ENTRY(layer_norm_gradient), ENTRY(gamma_gradient),
    ENTRY(recur), ENTRY(recur_gradient),
    ENTRY(update), ENTRY(evict), ENTRY(evict_used),
};
// clang-format on

}  // namespace

extern "C" constinit const lamella::KernelTable LAMELLA_TABLE{
    lanes,   widest_tile, widest_group, widest_of_both, sizeof kernels / sizeof *kernels,
    kernels, magnitude,   multiply_adds};
