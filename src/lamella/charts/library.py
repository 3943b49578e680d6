"""The script that draws charts in a browser."""

import contextlib
import functools

from lamella.files import replacing


@functools.cache
def vega_library() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script. Bundling takes seconds, so the user's cache keeps it."""
    import platformdirs
    import vl_convert

    kept = platformdirs.user_cache_path("lamella") / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    with contextlib.suppress(OSError):
        return kept.read_text("utf-8")
    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with contextlib.suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept) as file:
            file.write(script.encode())
    return script
