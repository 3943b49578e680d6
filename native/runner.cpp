#include "runner.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include "pool.h"

namespace lamella {
namespace {

struct Round {
    const Plan& plan;
    const Stage& stage;
    const Int* variables;
};

void run_task(const void* context, int index, int thread) {
    const Round& round = *static_cast<const Round*>(context);
    const auto& [plan, stage, shared] = round;
    const Task& task = plan.tasks[stage.first_task + index];
    const Int rows = shared[variable::rows];
    const auto edge = [&](Int item) {
        if (!task.over_rows || rows == round.plan.batch_size) return item;
        return round.plan.shrinks ? item * rows / round.plan.batch_size
                                  : std::min(item, rows * task.over_rows);
    };
    const Int begin = edge(task.start), stop = edge(task.stop);
    Int own[variable::arena];
    own[variable::scratch] = shared[variable::arena] + plan.scratch_offset + thread * plan.scratch_bytes;
    own[variable::task] = task.number;
    for (Int start = begin; start < stop; start += task.tile) {
        own[variable::start] = start;
        own[variable::count] = std::min(task.tile, stop - start);
        own[variable::passed] = start - begin;
        own[variable::later_pass] = start != begin;
        for (const Call *call = plan.calls.data() + task.first_call, *end = call + task.calls; call != end;
             ++call) {
            Int words[max_words];
            std::memcpy(words, call->words, sizeof words);
            const Patch* patch = plan.patches.data() + call->first_patch;
            for (const Patch* last = patch + call->patches; patch != last; ++patch) {
                words[patch->word] +=
                    patch->factor * (patch->variable < variable::arena ? own : shared)[patch->variable];
            }
            reinterpret_cast<KernelFunction>(call->function)(words);
        }
    }
}

}  // namespace

Int run(const Plan& plan, Int* variables, Int steps, const float* scores) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = steps > 1 ? Clock::now() + std::chrono::milliseconds(100) : Clock::time_point{};
    const FlushDenormals flush;
    Team team(int(plan.threads)), alone(1);
    Int &position = variables[variable::position], &done = variables[variable::steps_done];
    for (done = 0;;) {
        const Int rows = std::min(plan.batch_size, variables[variable::data_rows] - position);
        variables[variable::rows] = rows;
        // Task i begins at row batch_size * i / full_tasks, so these begin within a short batch.
        variables[variable::row_tasks] = (rows * plan.full_tasks + plan.batch_size - 1) / plan.batch_size;
        variables[variable::far_apart] = team.is_far_apart();
        for (const Stage& stage : plan.stages) {
            if (stage.evicts && !variables[variable::far_apart]) continue;
            const Round round{plan, stage, variables};
            (stage.threaded ? team : alone).run(run_task, &round, int(stage.tasks));
        }
        ++variables[variable::step];
        position += rows;
        if (position == variables[variable::data_rows]) position = 0, ++variables[variable::epoch];
        if (++done == steps || (scores && !std::isfinite(scores[done - 1])) || Clock::now() > deadline)
            return done;
    }
}

}  // namespace lamella
