"""Check the native engine against the cases recorded in a folder, where JAX and pytest cannot follow."""

import pickle
import platform
import sys
from pathlib import Path

from agreement import INSTRUCTION_SETS, assert_native_gives

cases = sorted(Path(sys.argv[1]).glob("*.pickle"))
assert cases, "no cases were recorded"
for path in cases:
    assert_native_gives(*pickle.loads(path.read_bytes()), INSTRUCTION_SETS)
print(f"{len(cases)} cases agree on {platform.machine()}: {', '.join(INSTRUCTION_SETS)}")
