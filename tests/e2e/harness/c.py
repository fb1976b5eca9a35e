"""Installs the C library, and builds and runs programs against it as a user would."""

import functools
import os
import shlex
import subprocess
from pathlib import Path

from tests.e2e.harness.compiler import path_from

ROOT = Path(__file__).parents[3]
COMPILERS = {
    "c": [os.environ.get("CC", "cc"), "-std=c99"],
    "c++": [os.environ.get("CXX", "c++"), "-std=c++11"],
}
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def prefix():
    """Where `cargo xtask install-c` has put the library that the workspace's build made."""
    built = path_from("HALVIK_BIN").parent
    folder = built / "c-prefix"
    output(built / "xtask", "install-c", "--prefix", folder, "--from", built)
    return folder


def environment():
    """One in which a shell finds the library, the `halvik` program and the compiler."""
    folders = [path_from("HALVIK_BIN").parent, path_from("HALVIK_TOOLS"), os.environ["PATH"]]
    return {
        **os.environ,
        "PKG_CONFIG_PATH": str(prefix() / "lib" / "pkgconfig"),
        "PATH": os.pathsep.join(map(str, folders)),
    }


def build(source, language, folder):
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", "halvik", env=environment()))
    program, rpath = folder / f"{source.stem}-{language}", f"-Wl,-rpath,{prefix() / 'lib'}"
    output(
        *COMPILERS[language],
        *WARNINGS,
        "-x",
        language,
        source,
        *flags,
        rpath,
        "-pthread",
        "-o",
        program,
    )
    return program
