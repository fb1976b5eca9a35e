#!/bin/sh
# Regenerates the module that the examples embed. Needs iree-compile 3.14 on PATH.
set -eu
cd "$(dirname "$0")"

iree-compile vision.mlir -o vision.vmfb --iree-hal-target-device=vulkan
