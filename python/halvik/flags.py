"""Process-wide flags. Those in `IREE_PY_RUNTIME_FLAGS` are read at import."""

import os

from halvik._drivers import parse_flags

__all__ = ["FUNCTION_INPUT_VALIDATION", "parse_flags"]

# Arguments are always validated, whatever this is set to.
FUNCTION_INPUT_VALIDATION = True


def _load_default_flags_from_env() -> None:
    if text := os.environ.get("IREE_PY_RUNTIME_FLAGS"):
        import shlex

        try:
            parse_flags(*shlex.split(text))
        except ValueError as error:
            raise RuntimeError(f"IREE_PY_RUNTIME_FLAGS={text!r} is wrong: {error}") from error


_load_default_flags_from_env()
