// Runs a plan: stages one after another, a stage's tasks side by side, a task's calls in order.
// It allocates nothing and decides nothing; engines/native/assembly.py writes these records.
#pragma once

#include <vector>

#include "kernel.h"

namespace lamella {

// What an argument can depend on. After these come three for each array: address, row stride, item size.
#define LAMELLA_VARIABLES                                                                                \
    scratch, start, count, task, later_pass, passed, arena, rows, row_tasks, position, data_rows, epoch, \
        step, steps_done, far_apart

namespace variable {
enum : int { LAMELLA_VARIABLES, arrays };
}

// Every call has this many, the unused ones being 0.
constexpr int max_words = 32;

// Adds `factor` times a variable to one word of a call.
struct Patch {
    Int word, variable, factor;
};

struct Call {
    Int function, first_patch, patches, words[max_words];
};

// Makes its calls for [start, stop), `tile` at a time. If it runs over rows, it ends with the batch, of which
// each example makes `over_rows` rows.
struct Task {
    Int first_call, calls, number, start, stop, tile, over_rows;
};

// One that `evicts` only saves time, and only while the threads lie far apart.
struct Stage {
    Int first_task, tasks, threaded, evicts;
};

struct Plan {
    std::vector<Patch> patches;
    std::vector<Call> calls;
    std::vector<Task> tasks;
    std::vector<Stage> stages;
    Int batch_size, full_tasks, threads, scratch_offset, scratch_bytes;
    // Whether all tasks over rows shrink with a short batch, which would change a sum over its rows.
    bool shrinks;
};

// Takes up to `steps` steps from the position, epoch and step in `variables`, and returns how many. It stops
// early after a tenth of a second, or when the step's entry in `scores`, if there are any, is not finite.
Int run(const Plan& plan, Int* variables, Int steps, const float* scores);

}  // namespace lamella
