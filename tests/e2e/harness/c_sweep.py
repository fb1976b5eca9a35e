"""Calls every function of `halvik.h` rightly, and then with each pointer wrong in turn.

It is a program, so that a crash fails only its test:
`c_sweep.py HEADER LIBRARY ADD PLUGIN EXECUTABLE_PLUGIN FILE`.
"""

import ctypes
import re
import sys
from ctypes import addressof, byref, c_char_p, c_uint64, c_void_p
from pathlib import Path

INVALID_ARGUMENT, NOT_FOUND, F32, TENSOR = 3, 5, 0x21000020, 5
# The module has no names for these to find.
BY_NAME = ["halvik_function_input_index", "halvik_function_output_index"]
RESULTS = ["out", "count", "size", "value", "name", "results", "rank"]
# The pointers that may be null.
OPTIONAL = {"sync", "options", "release", "user", "mode", ("halvik_context_function", "name")}
WGSL = b"""@group(0) @binding(0) var<storage, read_write> x: f32;
var<immediate> c: f32;
@compute @workgroup_size(1) fn main() { x = c; }"""

header, library, add, plugin, executable_plugin, scratch = sys.argv[1:]
lib = ctypes.CDLL(library)
lib.halvik_last_error.restype = c_char_p
alive = []


def call(name, *arguments):
    return getattr(lib, name)(*(c_uint64(it) if isinstance(it, int) else it for it in arguments))


def make(name, *arguments):
    out = c_void_p()
    assert call(f"halvik_{name}", *arguments, byref(out)) == 0, lib.halvik_last_error()
    return out.value


def words(*values):
    alive.append((c_uint64 * len(values))(*values))
    return addressof(alive[-1])


def valid_arguments():
    """A right value for each parameter, by its name or by (function, name)."""
    registry, module = make("registry_create"), make("module_open", add.encode())
    device, semaphore = make("device_open", registry, b"local-sync"), make("semaphore_create", 1)
    shape, data = words(1, 2), words(0)
    tensor = make("tensor_create", device, F32, shape, 2, data, 8)
    buffer, context = make("buffer_create", device, 8), make("context_create", device, module)
    parameters, code = make("parameters_create"), Path(add).read_bytes()
    assert call("halvik_parameters_save", parameters, scratch.encode()) == 0
    return {
        **dict.fromkeys(["index", "offset", "source_offset", "target_offset", "flags"], 0),
        **dict.fromkeys(["copy", "timeout_ns", *OPTIONAL], 0),
        **dict.fromkeys(["value", "code", "pattern_size", "result_count", "constant_count"], 1),
        **dict.fromkeys(["tensor_count", "buffer_count", "count"], 1),
        **dict.fromkeys(["data", "pattern", "constants"], data),
        **{"size": 8, "length": 8, "rank": 2, "argument_count": 2, "element": F32, "shape": shape},
        **{"registry": registry, "module": module, "device": device, "context": context},
        **{"buffer": buffer, "target": buffer, "tensor": tensor, "semaphore": semaphore},
        **{"uri": b"local-sync", "format": b"wgsl", "message": b"why", "key": b"k", "wgsl": WGSL},
        **{"parameters": parameters, "path": scratch.encode(), "call": lib.halvik_release},
        "driver": make("registry_driver", registry, 0),
        "source": make("buffer_create", device, 8),
        "function": make("context_function", context, 0),
        "kernel": make("kernel_create", device, WGSL, 0),
        "canceller": make("canceller_create"),
        "info": words(8),
        "timepoints": words(semaphore, 1),
        "desc": words(40, words(device), 1, words(module), 1),
        "arguments": words(TENSOR, tensor, TENSOR, tensor),
        "workgroups": words(1 << 32 | 1, 1),
        "tensors": words(tensor),
        "buffers": words(buffer),
        ("halvik_registry_load_plugin", "path"): plugin.encode(),
        ("halvik_device_load_executable_plugin", "path"): executable_plugin.encode(),
        ("halvik_device_add_import", "name"): b"x",
        ("halvik_module_open", "path"): add.encode(),
        ("halvik_module_map", "path"): add.encode(),
        **{(it, "name"): b"x" for it in BY_NAME},
        ("halvik_module_from_memory", "data"): code,
        ("halvik_module_from_memory", "size"): len(code),
        ("halvik_semaphore_signal", "value"): 2,
        ("halvik_semaphore_fail", "semaphore"): make("semaphore_create", 0),
        ("halvik_tensor_from_dlpack", "source"): lambda: make("tensor_to_dlpack", tensor, 0),
    }


def sweep(function, parameters, valid):
    def right(kind, name):
        is_result = "*" in kind and name in RESULTS
        value = valid.get((function, name), words(0, 0) if is_result else valid.get(name))
        assert value is not None, (function, name)
        return value() if getattr(value, "__name__", "") == "<lambda>" else value

    refusals = 0
    for at, (kind, name) in enumerate(parameters):
        is_pointer = "*" in kind or name == "call"
        wrong = [0] if is_pointer and not {name, (function, name)} & OPTIONAL else []
        if re.fullmatch(rf"(const )?struct ({'|'.join(HANDLES)}) \*", kind):
            wrong += [valid["driver" if name == "canceller" else "canceller"], words(0), 1]
        for value in wrong:
            arguments = [value if i == at else right(*it) for i, it in enumerate(parameters)]
            status = call(function, *arguments)
            assert status == INVALID_ARGUMENT, (function, name, value, lib.halvik_last_error())
            refusals += 1
    status = call(function, *(right(*it) for it in parameters))
    assert status == (NOT_FOUND if function in BY_NAME else 0), (function, lib.halvik_last_error())
    return refusals


text = re.sub(r"//.*", "", Path(header).read_text())
HANDLES = re.findall(r"typedef struct (\w+) \1;", text)
functions = re.findall(r"^halvik_status_t (\w+)\(([^)]*)\);", text, re.MULTILINE)
valid, refusals = valid_arguments(), 0
for function, listed in functions:
    if function != "halvik_release":
        parameters = [re.fullmatch(r"\s*(.*?)(\w+)", it).groups() for it in listed.split(",")]
        refusals += sweep(function, parameters, valid)
print(len(functions), refusals)
