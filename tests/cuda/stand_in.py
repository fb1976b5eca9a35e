"""Has a child process find the stand-in, `src/lib.rs`, in place of NVIDIA's library."""

import json
import os

from tests.e2e.harness.program import built_library


class StandIn:
    def __init__(self, folder):
        libraries, self.log = folder / "stand-in", folder / "stand-in.log"
        libraries.mkdir()
        # IREE asks for the first name, and Halvik for the second.
        for name in "libcuda.so", "libcuda.so.1":
            (libraries / name).symlink_to(built_library("halvik_cuda_stand_in"))
        path = [str(libraries), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        self.variables = {"LD_LIBRARY_PATH": os.pathsep.join(path), "CUDA_STAND_IN_LOG": self.log}

    def logged(self, key):
        """The entries of its log that have this key."""
        return [it for it in read_log(self.log) if key in it]


def read_log(path):
    return [json.loads(it) for it in path.read_text().splitlines()] if path.exists() else []
