// The binding: the kernel tables that this processor can run, and plans.
#include <nanobind/nanobind.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "pool.h"
#include "runner.h"
#include "system.h"

namespace nb = nanobind;
using namespace lamella;

extern "C" const KernelTable lamella_baseline, lamella_avx2, lamella_avx512, lamella_wide;

#define QUOTE(...) #__VA_ARGS__
#define EXPAND_AND_QUOTE(list) QUOTE(list)

namespace {

// From the plainest to the best.
nb::dict supported_tables() {
    nb::dict tables;
    const auto offer = [&](const char* name, const KernelTable& table) {
        tables[name] = nb::cast(&table, nb::rv_policy::reference);
    };
#if defined(LAMELLA_WIDE)
    offer("wide", lamella_wide);
#endif
    offer("baseline", lamella_baseline);
#if defined(LAMELLA_X86)
    if (has_avx2()) offer("avx2", lamella_avx2);
    if (has_avx512()) offer("avx512", lamella_avx512);
#endif
    return tables;
}

class Buffer : public Py_buffer {
public:
    Buffer(nb::handle array, int flags) {
        if (PyObject_GetBuffer(array.ptr(), this, flags | PyBUF_FORMAT)) throw nb::python_error();
    }
    ~Buffer() { PyBuffer_Release(this); }
    Buffer(const Buffer&) = delete;

    bool holds(const char* types) const { return std::strchr(types, format[0]) && !format[1]; }

    // How many items a row has, or -1 unless they are contiguous.
    Int row_size() const {
        Int size = 1;
        for (int axis = ndim - 1; axis > 0; size *= shape[axis--]) {
            if (shape[axis] > 1 && strides[axis] != size * itemsize) return -1;
        }
        return size;
    }
};

// The table's `magnitude` of a contiguous array of floats, and -1 for any other. Threads share a large one.
float magnitude(const KernelTable& table, nb::handle array, int threads) {
    const Buffer values(array, PyBUF_STRIDES);
    if (!values.holds("f") || !PyBuffer_IsContiguous(&values, 'C')) return -1;
    const float* const first = static_cast<const float*>(values.buf);
    const Int count = values.len / 4, pieces = std::min<Int>(count >> 16, max_threads);
    if (pieces < 2 || threads < 2) return table.magnitude(first, count);
    float found[max_threads];
    const auto take = [&](Int piece) {
        const Int start = count * piece / pieces;
        found[piece] = table.magnitude(first + start, count * (piece + 1) / pieces - start);
    };
    const nb::gil_scoped_release release;
    Team(threads).run([](const void* body, int piece, int) { (*static_cast<decltype(&take)>(body))(piece); },
                      &take, int(pieces));
    return table.magnitude(found, pieces);
}

template <class Record>
std::vector<Record> records(const nb::bytes& packed) {
    const auto* first = static_cast<const Record*>(packed.data());
    return {first, first + packed.size() / sizeof(Record)};
}

// What a plan expects of one array: `size` numbers for each row of the data, or for each step.
struct Slot {
    Int size, written, per_step;
};

struct Program {
    Plan plan;
    std::vector<Slot> slots;
    Int arena_bytes, score_slot;

    // The arena opens with the variables. Checking the arrays here keeps every kernel inside them.
    Int run(nb::handle arena, nb::list arrays, Int rows, Int steps, Int position, Int epoch, Int step) const {
        const Buffer memory(arena, PyBUF_WRITABLE);
        const bool in_range = steps > 0 && position >= 0 && position < rows && rows <= INT32_MAX;
        if (!in_range || memory.len < arena_bytes || arrays.size() != slots.size())
            throw nb::value_error("bad run");
        Int* variables = static_cast<Int*>(memory.buf);
        std::deque<Buffer> held;
        Int* described = variables + variable::arrays;
        for (const Slot& slot : slots) {
            const Buffer& array = held.emplace_back(
                arrays[held.size()], slot.written ? PyBUF_CONTIG | PyBUF_STRIDES : PyBUF_STRIDES);
            if (!array.holds(slot.written || slot.per_step ? "f" : "Bfd") || array.ndim < 1 ||
                array.row_size() != slot.size || array.shape[0] < (slot.per_step ? steps : rows)) {
                throw nb::value_error("an array does not fit the plan");
            }
            *described++ = Int(array.buf), *described++ = array.strides[0], *described++ = array.itemsize;
        }
        variables[variable::arena] = Int(memory.buf), variables[variable::data_rows] = rows;
        variables[variable::position] = position, variables[variable::epoch] = epoch,
        variables[variable::step] = step;
        const auto* scores = score_slot < 0 ? nullptr : static_cast<const float*>(held[score_slot].buf);
        const nb::gil_scoped_release release;
        return lamella::run(plan, variables, steps, scores);
    }
};

}  // namespace

NB_MODULE(_core, module) {
    nb::set_leak_warnings(false);
    nb::class_<KernelTable>(module, "KernelTable")
        .def_ro("lanes", &KernelTable::lanes)
        .def_ro("widest_tile", &KernelTable::widest_tile)
        .def_ro("widest_group", &KernelTable::widest_group)
        .def_ro("widest_of_both", &KernelTable::widest_of_both)
        .def("kernels",
             [](const KernelTable& table) {
                 nb::list kernels;
                 for (const Kernel* kernel = table.kernels; kernel != table.kernels + table.count; ++kernel) {
                     kernels.append(nb::make_tuple(kernel->name, kernel->signature, Int(kernel->function)));
                 }
                 return kernels;
             })
        // A default argument would take nanobind's slower path, which shows in the time for one row.
        .def("magnitude", magnitude)
        .def("magnitude",
             [](const KernelTable& table, nb::handle array) { return magnitude(table, array, 1); })
        .def(
            "multiply_adds", [](const KernelTable& table, Int rounds) { return table.multiply_adds(rounds); },
            nb::call_guard<nb::gil_scoped_release>());
    nb::class_<Program>(module, "Program")
        .def("__init__",
             [](Program* self, nb::bytes patches, nb::bytes calls, nb::bytes tasks, nb::bytes stages,
                nb::bytes slots, Int batch_size, Int full_tasks, Int threads, Int scratch_offset,
                Int scratch_bytes, bool shrinks, Int score_slot) {
                 new (self) Program{{records<Patch>(patches), records<Call>(calls), records<Task>(tasks),
                                     records<Stage>(stages), batch_size, full_tasks, threads, scratch_offset,
                                     scratch_bytes, shrinks},
                                    records<Slot>(slots),
                                    scratch_offset + scratch_bytes * (threads + (threads > 1)),
                                    score_slot};
             })
        .def_ro("arena_bytes", &Program::arena_bytes)
        .def("run", &Program::run);
    module.attr("tables") = supported_tables();
    module.attr("has_bfloat16") = has_bfloat16();
    module.attr("has_free_adders") = has_free_adders();
    module.attr("takes_lines_slowly") = takes_lines_slowly();
    module.attr("variables") = EXPAND_AND_QUOTE(LAMELLA_VARIABLES);
    module.attr("max_words") = max_words;
    module.attr("max_threads") = max_threads;
}
