"""The release, as `iree.runtime.version` gives it."""

from halvik._native import VERSION

__all__ = ["PACKAGE_SUFFIX", "REVISIONS", "VERSION"]

PACKAGE_SUFFIX = ""
REVISIONS: dict[str, str] = {}
