// A small pool of threads, shared by the whole process.
#pragma once

namespace lamella {

constexpr int max_threads = 64;

// Denormal numbers are a hundred times slower on some processors, so they count as 0 while this lives.
class FlushDenormals {
public:
    FlushDenormals();
    ~FlushDenormals();
    FlushDenormals(const FlushDenormals&) = delete;

private:
    unsigned long saved_;
};

class Pool;

// The use of the pool for as long as it lives. If another caller has the pool, this one works alone.
class Team {
public:
    using Task = void (*)(const void* context, int task, int thread);

    explicit Team(int threads);
    ~Team();
    Team(const Team&) = delete;

    // Runs tasks 0 to count - 1 and returns when all are done. `thread` is at most the size that was
    // asked for, and no two tasks run under the same one at once.
    void run(Task task, const void* context, int count);

private:
    Pool* pool_ = nullptr;
    int threads_ = 1;
};

}  // namespace lamella
