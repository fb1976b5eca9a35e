"""Times IREE's runtime the way `halvik bench` times ours, with the same flags and the same JSON.

A sample is one synchronous call, with the inputs already on the device. The argument list is
built once and results are not converted, so that nothing of IREE's Python layer is charged to it.
Flags that are not listed here go to IREE's runtime.
"""

import argparse
import json
import time

import iree.runtime as iree
import numpy as np
from iree.runtime.flags import parse_flags


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("module", "device", "function"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--input", action="append", default=[], help="@FILE.npy")
    parser.add_argument("--parameters", help="SCOPE=FILE")
    parser.add_argument("--iterations", type=int, required=True)
    parser.add_argument("--warmup", type=int, required=True)
    parser.add_argument("--device_allocator", action="append")
    options, runtime_flags = parser.parse_known_args()
    parse_flags(*runtime_flags)

    driver = iree.get_driver(options.device)
    device = driver.create_default_device(allocators=options.device_allocator)
    instance = iree.VmInstance()
    module = iree.VmModule.mmap(instance, options.module)
    natives = [iree.create_hal_module(instance, device)]
    if options.parameters:
        scope, path = options.parameters.split("=", 1)
        index = iree.ParameterIndex()
        index.load(path)
        natives.append(iree.create_io_parameters_module(instance, index.create_provider(scope)))
    context = iree.VmContext(instance, [*natives, module])
    function = module.lookup_function(options.function)
    if function is None:
        parser.error(f"{options.module} has no function {options.function}")

    arguments = iree.VmVariantList(len(options.input))
    for path in options.input:
        array = iree.asdevicearray(device, np.load(path.removeprefix("@")))
        arguments.push_ref(array._buffer_view)

    def call() -> int:
        results = iree.VmVariantList(1)
        start = time.perf_counter_ns()
        context.invoke(function, arguments, results)
        return time.perf_counter_ns() - start

    for _ in range(options.warmup):
        call()
    cpu_start = time.process_time_ns()
    samples = [call() for _ in range(options.iterations)]
    cpu_ns = time.process_time_ns() - cpu_start
    name = driver.query_available_devices()[0]["name"]
    print(json.dumps({"device": name, "samples_ns": samples, "cpu_ns": cpu_ns}))


if __name__ == "__main__":
    main()
