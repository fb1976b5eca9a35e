#!/bin/sh
# Pickles a model in the current format. The files of earlier formats stay, and must still open.
# It is for VMVX, so that it runs on any processor.
set -eu
cd "$(dirname "$0")"
python - <<'END'
import pickle
from pathlib import Path

import numpy as np
from iree.compiler import compile_str

import halvik
from halvik._sending.envelope import FORMAT

source = Path("../../../tests/e2e/fixtures/weights.mlir").read_text()
module = halvik.VmModule.copy_buffer(halvik.VmInstance(), compile_str(source, target_backends=["vmvx"]))
weights = {"scale": np.float32([2, 4, 6, 8]), "bias": np.float32([6, 7, 8, 9])}
with open(f"model-{FORMAT}.pickle", "xb") as file:
    pickle.dump(halvik.load(module, "local-sync", weights), file, 5)
END
