#!/bin/sh
# Compiles each .mlir file here for every compiled format that the suite has kernels for.
# Needs iree-compile 3.14 on the PATH. The results go to the folder given, or to this one.
set -eu
out=$(cd "${1:-$(dirname "$0")}" && pwd)
cd "$(dirname "$0")"

compile() {
  format=$1
  shift
  for name in kernels constants; do
    iree-compile "$name.mlir" --compile-mode=hal-executable "$@" -o "$out/$name.$format.bin"
  done
}

cpu() {
  compile "embedded-elf-$1" --iree-hal-target-device=local \
    --iree-hal-local-target-device-backends=llvm-cpu --iree-llvmcpu-debug-symbols=false \
    --iree-llvmcpu-target-triple="$2-unknown-unknown-eabi-elf" \
    --iree-llvmcpu-target-cpu="$3" --iree-llvmcpu-target-cpu-features="$4"
}

cpu x86_64 x86_64 generic ""
cpu arm_64 aarch64 generic ""
cpu riscv_64 riscv64 generic-rv64 "+m,+a,+f,+d,+c"
compile vulkan-spirv-fb --iree-hal-target-device=vulkan
compile vmvx-bytecode-fb --iree-hal-target-device=local --iree-hal-local-target-device-backends=vmvx

for name in kernels constants; do
  sed '/^#input/s/>/, ReadOnly>/' "$name.mlir" | iree-compile - --compile-mode=hal-executable \
    --iree-hal-target-device=cuda -o "$out/$name.cuda-nvptx-fb.bin"
done
