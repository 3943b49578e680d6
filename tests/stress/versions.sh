#!/usr/bin/env bash
# The tests with the lowest versions that pyproject.toml allows, on the oldest Python, and with the newest versions
# of everything, on the newest Python that every extra has wheels for. Run by `make test-versions`.
# uv takes each Python from PATH, or downloads it. Usage: versions.sh [lowest|newest [pytest's arguments]]
set -euo pipefail
cd "$(dirname "$0")/../.."
uv=$PWD/.venv/bin/uv
work=${WORK:-$PWD/build/versions}
mkdir -p "$work"

# Each lower bound as an exact version, so that one which cannot be installed fails and is not quietly raised.
lowest_versions() {
    .venv/bin/python - <<'END'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    whole = tomllib.load(file)
project = whole["project"]
for group in (whole["build-system"]["requires"], project["dependencies"], *project["optional-dependencies"].values()):
    print(*(re.sub(r"\[.*\]", "", line).replace(">=", "==") for line in group if ">=" in line), sep="\n")
with open("CMakeLists.txt") as file:
    print("cmake==" + re.search(r"VERSION (\d+\.\d+)", file.read())[1] + ".*")
END
}

check() {
    local name=$1 python=3.14
    shift
    : >"$work/$name.txt"
    if [ "$name" = lowest ]; then
        python=3.11
        lowest_versions >"$work/$name.txt"
    fi
    "$uv" venv --quiet --allow-existing --python "$python" "$work/$name"
    local install=("$uv" pip install --quiet --python "$work/$name" --constraint "$work/$name.txt")
    "${install[@]}" --upgrade --compile-bytecode --only-binary :all: --requirement pyproject.toml --group dev
    PATH=$work/$name/bin:$PATH "${install[@]}" --no-build-isolation --reinstall-package lamella --editable . \
        --config-settings build-dir="$work/$name/extension" --config-settings cmake.define.LAMELLA_CHECKED=ON
    "$work/$name/bin/python" -m compileall -q src
    "$work/$name/bin/python" -m pytest "${@:--nauto}"
}

if [ $# = 0 ]; then
    check lowest
    check newest
else
    check "$@"
fi
