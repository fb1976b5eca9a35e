#!/bin/sh
# Regenerates the modules that `halvik demo` embeds. Needs iree-compile 3.14 on PATH.
set -eu
cd "$(dirname "$0")"

for arch in x86_64 aarch64; do
  iree-compile layer.mlir -o "$arch.vmfb" \
    --iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu \
    --iree-llvmcpu-target-triple="$arch-unknown-unknown-eabi-elf" \
    --iree-llvmcpu-target-cpu=generic --iree-llvmcpu-debug-symbols=false
done
iree-compile layer.mlir -o vulkan.vmfb --iree-hal-target-device=vulkan
