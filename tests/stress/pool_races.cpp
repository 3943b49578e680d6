// For ThreadSanitizer: several callers compete for the pool, with teams and rounds of changing size.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "../../native/pool.h"

namespace {

// Nothing here is atomic: the pool itself must keep the tasks, and the users of one thread number, apart.
struct Tally {
    std::vector<int> by_task, by_thread;
};

void count(const void* context, int task, int thread) {
    Tally& tally = **static_cast<Tally* const*>(context);
    ++tally.by_task.at(task);
    ++tally.by_thread.at(thread);
}

void compete(int caller) {
    for (int run = 0; run < 400; ++run) {
        const int threads = 1 + (run * 7 + caller) % 6;
        lamella::Team team(threads);
        for (int round = 0; round < 25; ++round) {
            const int tasks = 1 + (round * 5 + run) % 19;
            Tally tally{std::vector<int>(tasks), std::vector<int>(threads + 1)}, *shared = &tally;
            team.run(count, &shared, tasks);
            if (tally.by_task != std::vector<int>(tasks, 1)) std::abort();
        }
        if (run % 20 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));  // lets the pool sleep
    }
}

}  // namespace

int main() {
    std::vector<std::jthread> callers;
    for (int caller = 0; caller < 3; ++caller) callers.emplace_back(compete, caller);
    callers.clear();
    std::puts("the pool ran every task exactly once");
}
