// What one instruction set's build of the kernels exports: a single table.
#pragma once

#include <cstdint>

namespace lamella {

using Int = std::int64_t;

// Every argument travels in one word: an integer, an address, or the bits of a float.
using KernelFunction = void (*)(const Int* words);

// `signature` is the parameter list as written, from which Python learns names, types and what is written.
// An entry without a function is an enumeration, and its signature lists the members.
struct Kernel {
    const char* name;
    const char* signature;
    KernelFunction function;
};

struct KernelTable {
    int lanes;
    int widest_tile, widest_group, widest_of_both;  // in vectors
    int count;
    const Kernel* kernels;
    float (*magnitude)(const float* values, Int count);
    double (*multiply_adds)(Int rounds);
};

}  // namespace lamella
