#!/usr/bin/env bash
# The kernels under sanitizers, on a processor without AVX, and on 64-bit Arm. Run by `make stress`.
# It is written for Debian on x86-64, with qemu-user, g++-aarch64-linux-gnu and arm64 as a foreign architecture.
# Arguments choose among: sanitizers pool old-cpu arm.
set -euo pipefail
unset OPENBLAS_CORETYPE  # It would have NumPy use instructions that an emulated processor lacks.
cd "$(dirname "$0")/../.."
python=$PWD/.venv/bin/python
work=$PWD/build/stress
version=$($python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
packages=$($python -c 'import site; print(site.getsitepackages()[0])')

# Puts a copy of the package, with an extension built by the given CMake options, in $work/NAME.
build() {
    local name=$1
    shift
    PATH=$PWD/.venv/bin:$PATH cmake -S . -B "$work/$name/build" -G Ninja -DCMAKE_BUILD_TYPE=Release \
        -DPython_EXECUTABLE="$python" -Dnanobind_DIR="$($python -m nanobind --cmake_dir)" "$@" >/dev/null
    cmake --build "$work/$name/build" >/dev/null
    rm -rf "$work/$name/lamella"
    cp -r src/lamella "$work/$name/"
    rm -f "$work/$name"/lamella/engines/native/_core*.so
    cp "$work/$name"/build/_core*.so "$work/$name/lamella/engines/native/_core.so"
}

# -S keeps the editable install from taking the copy's place.
replay() {
    local path=$1
    shift
    PYTHONPATH=$path:tests "$@" -S tests/stress/replay.py "$work/cases"
}

sanitizers() {
    build sanitized -DCMAKE_CXX_FLAGS_RELEASE="-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
    replay "$work/sanitized:$packages" env ASAN_OPTIONS=detect_leaks=0 \
        LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" "$python"
}

pool() {
    c++ -std=c++20 -O1 -g -fsanitize=thread tests/stress/pool_races.cpp native/pool.cpp -o "$work/pool_races"
    TSAN_OPTIONS=halt_on_error=1 setarch -R "$work/pool_races"
}

old-cpu() {
    build plain
    replay "$work/plain:$packages" qemu-x86_64 -cpu Nehalem "$python"
}

arm() {
    local root=$work/arm/root
    if [ ! -d "$root" ]; then
        mkdir -p "$work/arm/debs"
        (cd "$work/arm/debs" && apt-get download -qq {python$version-minimal,libpython$version-{minimal,stdlib}}:arm64 \
            {libc6,libstdc++6,libgcc-s1,zlib1g,libexpat1,libffi8,libssl3,libbz2-1.0,liblzma5,libuuid1}:arm64)
        for deb in "$work"/arm/debs/*.deb; do dpkg-deb -x "$deb" "$root"; done
        $python -m pip install --quiet --constraint constraints.txt --target "$root/site" --only-binary :all: \
            --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 numpy msgspec
    fi
    build arm -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
        -DCMAKE_CXX_FLAGS=-Werror -DPython_INCLUDE_DIR="$($python -c 'import sysconfig; print(sysconfig.get_path("include"))')"
    replay "$work/arm:$root/site" env PYTHONHOME="$root/usr" qemu-aarch64 -cpu cortex-a72 -L "$root" "$root/usr/bin/python$version"
}

if [ -z "${KEEP_KERNEL_CASES:-}" ]; then
    rm -rf "$work/cases"
    mkdir -p "$work/cases"
    RECORD_KERNEL_CASES=$work/cases $python -m pytest -n auto tests/engines/test_agreement.py
fi
[ $# != 0 ] || set -- sanitizers pool old-cpu arm
for check in "$@"; do "$check"; done
