"""The compiler's library, kept loaded for JAX, which compiles each eager operation by itself."""

import contextlib
import ctypes
from collections.abc import Sequence
from pathlib import Path

from iree.compiler.api import ctypes_dl

_QUICKER = (
    "--mlir-disable-threading",
    "--iree-llvmcpu-enable-ukernels=none",
    "--iree-llvmcpu-link-ukernel-bitcode=false",
)
"""Threads cost a small program more than they save, and none of ours calls a microkernel."""
_MOST_BYTES = 20_000
"""A longer program has several kernels, which the compiler's own process shares among threads."""


class Resident:
    """Some flags are global, and can be set only once. So a process has at most one of these."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._flags = set(flags)
        words = [it.encode() for it in ("iree-compile", *flags, *_QUICKER)]
        self._words = (ctypes.c_char_p * len(words))(*words)
        ctypes_dl._dylib.ireeCompilerSetupGlobalCL(len(words), self._words, None, False)

    def compile(self, folder: Path, arguments: Sequence[str]) -> bool:
        """Takes what `iree-compile` would. False if it is left to that, or if it is refused."""
        program, output, *flags = arguments
        own = [it for it in flags if it.startswith("--iree-parameter-import")]
        if {*flags} - {*own} != self._flags or (folder / program).stat().st_size > _MOST_BYTES:
            return False
        with contextlib.chdir(folder), ctypes_dl.Session() as session:
            session.set_flags(*own)
            with session.invocation() as run:
                if not (
                    run.parse_source(ctypes_dl.Source.open_file(session, program)) and run.execute()
                ):
                    return False
                with ctypes_dl.Output.open_file(output.removeprefix("-o=")) as file:
                    try:
                        run.output_vm_bytecode(file)
                    except ValueError:
                        return False
                    file.keep()
        return True
