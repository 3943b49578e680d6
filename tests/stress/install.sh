#!/usr/bin/env bash
# Builds an sdist, and from it a wheel, into dist/. Tries the wheel, and the last commit by its git URL, in a clean
# environment outside the checkout. Run by `make test-install`. On x86-64 it needs qemu-user.
set -euo pipefail
unset OPENBLAS_CORETYPE  # It would have NumPy use instructions that an emulated processor lacks.
cd "$(dirname "$0")/../.."
checkout=$PWD
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

rm -rf dist
.venv/bin/python -m build >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }  # The wheel is made from the sdist.
wheel=$(echo "$checkout"/dist/*.whl)
bytes=$(wc -c <"$wheel")
echo "${wheel##*/}: $bytes bytes"
[ "$bytes" -lt 5000000 ]

cd "$work"
try() {
    "$python" -m venv "$1"
    "$1/bin/python" -m pip install --quiet "$2"
    echo -n "$1: "
    "$1/bin/python" "$checkout/tests/stress/installed.py"
}
try wheel "$wheel"
if [ "$(uname -m)" = x86_64 ]; then
    echo -n "without AVX: "
    qemu-x86_64 -cpu Nehalem wheel/bin/python "$checkout/tests/stress/installed.py" table
fi
try git "git+file://$checkout"
