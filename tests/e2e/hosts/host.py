"""`host MODULE DEVICE LENGTH [SCOPE=]FILE...` prints what `main` makes of LENGTH ones."""

import sys

import numpy as np

import halvik

module, device, length, *files = sys.argv[1:]
weights = [dict([it.split("=")]) if "=" in it else it for it in files]
try:
    model = halvik.load(module, device or None, weights)
    print(*model.main(np.ones(int(length), np.float32))[0].to_host())
except (ValueError, RuntimeError) as error:
    sys.exit(f"error: {error}")
