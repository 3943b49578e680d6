"""vl-convert, and the script that it bundles to draw charts in a browser."""

import contextlib
import functools
from typing import Any

from lamella.files import replacing
from lamella.forking import refuse_after_fork


def converter() -> Any:
    """vl-convert, whose thread does not survive a fork."""
    import vl_convert

    refuse_after_fork("Drawing a chart")
    return vl_convert


@functools.cache
def vega_library() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script. Bundling takes seconds, so the user's cache keeps it."""
    import platformdirs
    import vl_convert

    kept = platformdirs.user_cache_path("lamella") / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    with contextlib.suppress(OSError):
        return kept.read_text("utf-8")
    script: str = converter().javascript_bundle()
    with contextlib.suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept) as file:
            file.write(script.encode())
    return script
