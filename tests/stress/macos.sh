#!/usr/bin/env bash
# Compiles the C++ for macOS on Arm, with warnings as errors. Nothing is run. Run by `make test-macos`.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=.venv/bin/python
mkdir -p build/macos

# This Python's headers stand in for those of macOS.
for source in native/*.cpp; do
    $python -m ziglang c++ --target=aarch64-macos -std=c++20 -O2 -g0 -Wall -Wextra -Werror \
        -DLAMELLA_TABLE=lamella_baseline -DLAMELLA_LANES=4 -DLAMELLA_REGISTERS=32 \
        -isystem "$($python -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
        -isystem "$($python -m nanobind --include_dir)" -c "$source" -o "build/macos/$(basename "$source" .cpp).o"
done
echo "The kernels, the pool and the binding compile for macOS on Arm."
