cmake_minimum_required(VERSION 3.22...3.31)
project(lamella LANGUAGES CXX)

option(LAMELLA_CHECKED "Treat warnings as errors, and add a portable build with AVX-512's geometry for tests" OFF)

if(MSVC)
  message(FATAL_ERROR "The kernels need the vector extensions of Clang or GCC. Use pip, which fetches Clang.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # There are none, and Clang would need another program to find that out.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(WARNINGS -Wall -Wextra $<$<BOOL:${LAMELLA_CHECKED}>:-Werror>)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS native/module.cpp native/runner.cpp native/pool.cpp)
target_compile_options(_core PRIVATE ${WARNINGS})
target_link_libraries(_core PRIVATE Threads::Threads)
install(TARGETS _core LIBRARY DESTINATION lamella/engines/native)

# One more build of the same kernel source. Further arguments are its compiler flags.
function(add_kernels name lanes registers)
  add_library(${name} OBJECT native/kernels.cpp)
  target_compile_definitions(${name} PRIVATE
    LAMELLA_TABLE=lamella_${name} LAMELLA_LANES=${lanes} LAMELLA_REGISTERS=${registers})
  target_compile_options(${name} PRIVATE
    ${WARNINGS} -fno-exceptions -fno-math-errno -fno-strict-aliasing -ffp-contract=fast ${ARGN})
  target_link_libraries(_core PRIVATE ${name})
endfunction()

# The compiler is asked, since a Python for x86-64 may be running on an Arm machine.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ cstdint LAMELLA_X86)
if(LAMELLA_X86)
  target_compile_definitions(_core PRIVATE LAMELLA_X86)
  add_kernels(baseline 4 16)
  add_kernels(avx2 8 16 -mavx2 -mfma -mbmi -mtune=haswell)
  add_kernels(avx512 16 32 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512bf16 -mfma -mbmi -mprfchw
    -mprefer-vector-width=512)
else()
  add_kernels(baseline 4 32)
endif()

if(LAMELLA_CHECKED)
  target_compile_definitions(_core PRIVATE LAMELLA_WIDE)
  add_kernels(wide 16 32 -O1 -Wno-psabi)
endif()
