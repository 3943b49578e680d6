#!/usr/bin/env bash
# Cross-builds for Windows, and runs the demo and the tests of files there, under Wine. Run by `make test-windows`.
# It is written for Linux on x86-64, with Wine and micromamba. Arguments, if any, are pytest's.
set -euo pipefail
cd "$(dirname "$0")/../.."
export PATH=$PWD/.venv/bin:$PATH
work=${WORK:-$PWD/build/windows}
version=$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
packages=$work/python/Lib/site-packages

# Wine's own C library lacks functions that NumPy calls, so the one that comes with this Python is used.
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase,msvcp140,vcruntime140=n,b;mscoree,mshtml="
export WINEPATH=$work/python/Library/bin PYTHONDONTWRITEBYTECODE=
export HF_HUB_ETAG_TIMEOUT=300  # Windows refuses a socket a timeout of many days, which Linux takes.
export HF_HUB_DISABLE_SYMLINKS=1  # Wine says that it has made a link, and makes none.
windows() { wine "$work/python/python.exe" "$@" </dev/null 2>&1 | cat; }

if [ ! -d "$work/python" ]; then
    micromamba create --yes --quiet --prefix "$work/python" --platform win-64 --channel conda-forge "python=$version"
    wine winecfg -v win10
fi

# Libraries written in Rust need this function, which Windows has and Debian 12's Wine lacks.
if [ ! -f "$work/python/bcryptprimitives.dll" ]; then
    echo 'char SystemFunction036(void*, unsigned);  // RtlGenRandom
        __declspec(dllexport) int ProcessPrng(void* to, unsigned size) { return SystemFunction036(to, size); }' >"$work/random.c"
    python -m ziglang cc --target=x86_64-windows-gnu -shared "$work/random.c" -ladvapi32 -o "$work/python/bcryptprimitives.dll"
fi

uv pip install --quiet --python-platform windows --target "$packages" --only-binary :all: \
    --constraint constraints.txt --requirement pyproject.toml --group dev

cmake -S . -B "$work/build" -G Ninja --toolchain "$PWD/cmake/zig.cmake" -DCMAKE_BUILD_TYPE=Release \
    -DZIG_TARGET=x86_64-windows-gnu -DCMAKE_SYSTEM_NAME=Windows -DNB_SUFFIX=.pyd \
    -DPython_EXECUTABLE="$(command -v python)" -Dnanobind_DIR="$(python -m nanobind --cmake_dir)" \
    -DPython_INCLUDE_DIR="$work/python/include" -DPython_LIBRARY="$work/python/libs/python${version/./}.lib" >/dev/null
cmake --build "$work/build" >/dev/null
cp -ru src/lamella "$packages/"
cp "$work"/build/_core.pyd "$packages/lamella/engines/native/_core.pyd"

if [ $# = 0 ]; then
    (cd "$(mktemp -d -p "$work")" && windows -m lamella demo)
    windows tests/stress/installed.py table text photos
    set -- tests/test_system.py tests/data tests/formats/test_*.py tests/formats/keras tests/vectors/test_files.py \
        tests/cli/test_train.py tests/cli/test_predict.py tests/faults/test_earlier_work.py
fi
windows -m pytest -o cache_dir="$work/pytest" "$@"
