"""Runs the `halvik` program as a user would."""

import os
import subprocess
import sys

from tests.e2e.harness.compiler import path_from


def library_name(name):
    """The file name of the shared library `name` on this platform."""
    return {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so").format(name)


def built_library(name):
    """A shared library of this workspace."""
    return path_from("HALVIK_BIN").with_name(library_name(name))


def halvik(*arguments, cwd=None, timeout=300, **environment):
    command = [path_from("HALVIK_BIN"), *map(str, arguments)]
    environment = {**os.environ, **{key: str(value) for key, value in environment.items()}}
    return subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, cwd=cwd, env=environment
    )


def succeeds(*arguments, **options):
    """What the program prints."""
    done = halvik(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refuses(*arguments, saying, **options):
    """Asserts that the program ends with one error, which has each of `saying` in it."""
    done = halvik(*arguments, **options)
    assert done.returncode == 1, done.stdout + done.stderr
    assert sum(line.startswith("error: ") for line in done.stderr.splitlines()) == 1, done.stderr
    for text in saying:
        assert text in done.stderr, done.stderr
    return done
