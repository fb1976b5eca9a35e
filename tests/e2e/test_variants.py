"""The test programs in their other forms: VMVX, the inline HAL, system libraries, device addresses.

`cargo xtask variants` runs all of them, and otherwise a few of each form run. With `--peer` they
run on IREE's runtime.
"""

import os
import random

import pytest

from tests.e2e.harness.cases import all_cases
from tests.e2e.harness.compiler import CPU_VARIANTS, VULKAN_VARIANTS, usual
from tests.e2e.test_programs import check, marks

DEVICES = {"cpu": ["local-task", "local-sync"], "vulkan": ["vulkan", "local-task"]}
SAMPLE = 4
ALWAYS = {
    "vmvx": {"types/float_to_int", "state/splats"},
    "vmvx-microkernels": {"algebra/perceptron"},
    "inline-static": {"types/float_to_int"},
}

# What the compiler gets wrong or refuses, so that no runtime passes it.
IN_BYTECODE = {
    "floats/rounding": "it has no copysign",
    "integers/wide_products": "it has no extended addition",
    "types/f16": "it has no arithmetic on f16",
    "types/complex_product": "it has no complex numbers",
    "floats/ordered_comparisons": "it writes a >= b as not a < b",
    "floats/unordered_comparisons": "it writes a >= b as not a < b",
    "floats/nan_vectors": "it writes a >= b as not a < b",
}
INLINE = {
    "state/constant_accumulator": "it leaves a subspan unconverted",
    "state/constants_returned": "it drops the constant's initialiser",
}
MICROKERNELS = {
    "movement/strided_slices": "it gives a copy the wrong offset",
    "movement/transpose": "it gives a copy the wrong strides",
}
COMPILER_FAULTS = {
    "vmvx": IN_BYTECODE,
    "vmvx-microkernels": IN_BYTECODE | MICROKERNELS,
    "inline-static": IN_BYTECODE | INLINE,
    "inline-dynamic": INLINE,
    "inline-dynamic-vmvx": IN_BYTECODE | INLINE,
    "system-library": {},
    "vulkan-addresses": {},
}
# In bytecode, IREE 3.14 rounds a cast to an integer.
PEER_FAULTS_IN_BYTECODE = {"types/float_to_int", "types/vector_conversions"}
# With addresses, it hangs or is wrong on these loops, and refuses an empty binding.
PEER_FAULTS_WITH_ADDRESSES = {
    "control/chain_of_products",
    "control/collatz",
    "control/counted_loop.1",
    "shapes/dynamic_matrix.2",
    "shapes/dynamic_row_sums.2",
    "shapes/iota.2",
}


def calls():
    for target in CPU_VARIANTS | VULKAN_VARIANTS:
        cases = [it for it in all_cases() if usual(target) in it.program.targets]
        cases = [it for it in cases if it.program.name not in COMPILER_FAULTS[target]]
        if os.environ.get("HALVIK_VARIANTS") != "all":
            drawn = random.Random(target).sample(cases, SAMPLE)
            cases = [it for it in cases if it in drawn or it.name in ALWAYS.get(target, ())]
        for case in cases:
            for device in DEVICES[usual(target)]:
                name, ours = f"{case.name}-{device}-{target}", marks(device, usual(target))
                yield pytest.param(case, device, target, id=name, marks=ours)


@pytest.mark.parametrize(("case", "device", "target"), list(calls()))
def test_program(runner, case, module, device, target, tmp_path, request):
    is_bytecode = "vmvx" in target or target == "inline-static"
    if request.config.getoption("peer") and (
        (is_bytecode and case.name in PEER_FAULTS_IN_BYTECODE)
        or (target == "vulkan-addresses" and case.name in PEER_FAULTS_WITH_ADDRESSES)
    ):
        pytest.xfail("a fault of the peer")
    check(runner, case, module, device, tmp_path)
