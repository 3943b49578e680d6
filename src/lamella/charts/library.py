"""The script that draws charts in a browser. Bundling it takes seconds, so the user's cache keeps it."""

import contextlib
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from lamella.files import replacing
from lamella.forking import ProcessLock, refuse_after_fork

_BUNDLE = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"

_lock = ProcessLock()
_script = ""


def converter() -> Any:
    """vl-convert, whose thread does not survive a fork."""
    import vl_convert

    refuse_after_fork("Drawing a chart")
    return vl_convert


def vega_library() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script."""
    return _obtain(lambda: converter().javascript_bundle())


def bundle_ahead() -> threading.Thread:
    """Get the script ready while other work goes on. That takes a process, since the bundler holds the GIL."""

    def in_a_process() -> str:
        return subprocess.run(
            [sys.executable, "-Pc", _BUNDLE], capture_output=True, check=True
        ).stdout.decode()

    def prepare() -> None:
        with contextlib.suppress(OSError, subprocess.SubprocessError):  # `vega_library` then tries by itself.
            _obtain(in_a_process)

    thread = threading.Thread(target=prepare, daemon=True)
    thread.start()
    return thread


def _obtain(bundle: Callable[[], str]) -> str:
    global _script
    with _lock():
        _script = _script or _cached(bundle)
        return _script


def _cached(bundle: Callable[[], str]) -> str:
    import platformdirs
    import vl_convert

    kept = platformdirs.user_cache_path("lamella") / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    with contextlib.suppress(OSError):
        return kept.read_text("utf-8")
    script = bundle()
    with contextlib.suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept) as file:
            file.write(script.encode())
    return script
