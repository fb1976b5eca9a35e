"""Runs calls on IREE's runtime: peer.py MODULE CALLS.

Each line of CALLS is a function and its integer arguments. Each line printed is the result, or
the status code of the error.
"""

import faulthandler
import re
import sys
from pathlib import Path

import iree.runtime as rt

# Some inputs send IREE into an endless loop; a test must fail rather than hang.
faulthandler.dump_traceback_later(120, exit=True)

instance = rt.VmInstance()
hal = rt.create_hal_module(instance, rt.get_device("local-sync"))
module = rt.VmModule.copy_buffer(instance, Path(sys.argv[1]).read_bytes())
context = rt.VmContext(instance, modules=[hal, module])

for line in Path(sys.argv[2]).read_text().splitlines():
    name, *numbers = line.split()
    arguments, results = rt.VmVariantList(3), rt.VmVariantList(1)
    for number in numbers:
        arguments.push_int(int(number))
    try:
        context.invoke(module.lookup_function(name), arguments, results)
    except Exception as error:
        print(re.findall(r"\b([A-Z_]{7,})(?:;|$)", str(error))[0])
    else:
        print(results.get_variant(0))
