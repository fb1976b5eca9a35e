"""Weight files, against the `gguf` and `safetensors` packages and IREE's tools."""

import functools
import json
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import gguf
import iree.runtime
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from tests.e2e.harness.compiler import TARGETS, compile_program, path_from, tool

pytestmark = pytest.mark.halvik_only

DEVICES = {"local-task": "cpu", "local-sync": "cpu", "vulkan": "vulkan"}
on_every_device = pytest.mark.parametrize("device", DEVICES)

X = np.float32([1, 2, 3, 4, 5])
WEIGHTS = {
    "odd": np.int8([-1, 2, 3]),
    "scale": np.float32([2, 3, 5, 7, 11]),
    "bias": np.float32([0.5, 1.5, 2.5, 3.5, 4.5]),
    "total": np.float32([100, 200, 300, 400, 500]),
}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    for variable in ("HALVIK_BIN", "HALVIK_TOOLS", "HALVIK_CACHE"):
        monkeypatch.setenv(variable, str(path_from(variable).absolute()))
    monkeypatch.chdir(tmp_path)


def execute(program, *arguments, status=0):
    done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def halvik(*arguments, status=0):
    return execute(path_from("HALVIK_BIN"), *arguments, status=status)


def refusal(*arguments):
    return halvik(*arguments, status=1).stderr


def listed(*files):
    report = json.loads(halvik("params", "list", "--format=json", *files).stdout)
    return {entry["key"]: entry for entry in report["parameters"]}


def extracted(*arguments):
    paths = halvik("params", "extract", "--output=out", *arguments).stdout.splitlines()
    return {unquote(Path(path).stem): Path(path).read_bytes() for path in paths}


def as_bytes(tensors):
    return {key: tensor.tobytes() for key, tensor in tensors.items()}


@functools.cache
def call(name, device):
    """The flags that call a program of `parameters/`."""
    source = Path(__file__).parent / "parameters" / f"{name}.mlir"
    targets = dict.fromkeys(TARGETS, ())
    program = SimpleNamespace(name=f"parameters/{name}", source=source, targets=targets)
    module = compile_program(program, DEVICES[device])
    return f"--module={module}", f"--device={device}", "--function=main"


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def save_gguf(tensors, path, **settings):
    writer = gguf.GGUFWriter(path, "test", **settings)
    for key, tensor in tensors.items():
        writer.add_tensor(key, tensor)
    finish(writer)


def raw_safetensors(header, data):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def save_misaligned(tensors, path):
    """Legal safetensors, in which the first tensor is two bytes past a multiple of 64."""
    header, data = {}, b""
    for key, tensor in tensors.items():
        dtype = {"int8": "I8", "int32": "I32", "float32": "F32"}[tensor.dtype.name]
        offsets = [len(data), len(data) + tensor.nbytes]
        header[key] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.tobytes()
    Path(path).write_bytes(raw_safetensors(json.dumps(header).encode().ljust(1018), data))
    assert as_bytes(safetensors.numpy.load_file(path)) == as_bytes(tensors)


def save_shards(tensors, path):
    homes = {key: f"shard-{number % 2}.safetensors" for number, key in enumerate(tensors)}
    for shard in set(homes.values()):
        safetensors.numpy.save_file({k: t for k, t in tensors.items() if homes[k] == shard}, shard)
    Path(path).write_text(json.dumps({"metadata": {}, "weight_map": homes}, indent=2))


SAVERS = {
    "irpa": iree.runtime.save_archive_file,
    "gguf": save_gguf,
    "safetensors": safetensors.numpy.save_file,
    "misaligned": save_misaligned,
    "shards": save_shards,
}


def check_scopes(command, files, weights=WEIGHTS):
    np.save("x.npy", X)
    execute(*command, *files, "--input=@x.npy", "--output=@sum.npy", "--output=@odd.npy")
    expected = X * weights["scale"] + weights["bias"] + weights["total"]
    np.testing.assert_array_equal(np.load("sum.npy"), expected)
    np.testing.assert_array_equal(np.load("odd.npy"), weights["odd"])


def run_scopes(device):
    return path_from("HALVIK_BIN"), "run", *call("scopes", device)


def in_every_scope(path):
    return [f"--parameters={scope}{path}" for scope in ("", "model=", "adapter=")]


@on_every_device
@pytest.mark.parametrize("kind", SAVERS)
def test_program_runs_with_every_format(kind, device):
    # The name says nothing of the format, and could be taken for a scope and a path.
    SAVERS[kind](WEIGHTS, "lr=0.1 run.bin")
    check_scopes(run_scopes(device), in_every_scope("lr=0.1 run.bin"))


@pytest.mark.parametrize("device", ["local-task", "vulkan"])
@pytest.mark.parametrize("mode", ["mmap", "preload", "file", "file_async", "writable"])
def test_large_parameter_in_every_mode(mode, device):
    table = np.arange(9_000_001, dtype=np.int32)
    save_misaligned({"table": table}, "w")
    flags = ["--parameters=w", f"--parameter_mode={mode}", "--output=@table.npy"]
    halvik("run", *call("large", device), *flags)
    assert np.array_equal(np.load("table.npy"), table)
    for path in ("w", "table.npy"):
        Path(path).unlink()


# The data entries are zeros: `iree-create-parameters` 3.14 fails when it is given a value for one.
CREATE = [
    "--splat=scale=5xf32=2.5",
    "--data=bias=5xf32",
    "--splat=odd=3xi8=7",
    "--data=unused=100xi8",
    "--splat=total=5xf32=8",
]
CREATED = {"scale": 2.5, "bias": 0, "odd": np.int8([7, 7, 7]), "total": 8}


@on_every_device
def test_program_runs_with_splats(device):
    execute(tool("iree-create-parameters"), *CREATE, "--output=w.irpa")
    check_scopes(run_scopes(device), in_every_scope("w.irpa"), CREATED)


@on_every_device
def test_program_stores_only_to_a_writable_file(device):
    tensors = {"layer0": X, "layer1": X * 10, "result": np.full(7, -1, np.float32)}
    safetensors.numpy.save_file(tensors, "w")
    command = ["run", *call("store", device), "--parameters=w"]
    assert "not opened as writable" in refusal(*command, "--input=1", "--input=4xf32=1")
    assert as_bytes(safetensors.numpy.load_file("w")) == as_bytes(tensors)

    command.append("--parameter_mode=writable")
    halvik(*command, "--input=1", "--input=4xf32=1")
    tensors["result"][2:6] = X[1:] * 10 + 1
    assert as_bytes(safetensors.numpy.load_file("w")) == as_bytes(tensors)
    assert 'after searching w:\n  "layer2"' in refusal(*command, "--input=2", "--input=4xf32=1")


@on_every_device
def test_everything_that_is_lacking_is_listed(device):
    save_gguf({"total": X[:4], "bias": X}, "first")
    save_gguf({"other": X}, "second")
    save_gguf({"more": X}, "third")
    files = ["--parameters==first", "--parameters=model=second", "--parameters=model=third"]
    message = refusal("run", *call("scopes", device), *files, "--input=5xf32=1")
    assert 'scope "model", after searching second, third:\n  "odd"\n  "scale"\n' in message
    assert 'scope "adapter", for which no file was given:\n  "bias"\n' in message
    assert "first has 1 of them, but is in the unnamed scope" in message
    assert 'first: parameter "total" has 16 bytes, as float32[4], but the module' in message


def test_first_of_two_files_wins_with_a_warning():
    save_gguf(WEIGHTS, "first")
    save_gguf({"bias": X}, "second")
    check_scopes(run_scopes("local-sync"), in_every_scope("first") + in_every_scope("second"))
    warning = halvik("params", "list", "first", "second").stderr
    assert warning == 'warning: both first and second have "bias"; the first is used\n'


@pytest.mark.parametrize("entries", [CREATE, CREATE[:1], CREATE[1:2], []])
def test_archive_has_the_bytes_that_iree_writes(entries):
    execute(tool("iree-create-parameters"), *entries, "--output=theirs.irpa")
    halvik("params", "convert", "theirs.irpa", "--output=ours.irpa")
    assert Path("ours.irpa").read_bytes() == Path("theirs.irpa").read_bytes()


def test_iree_reads_our_archive():
    safetensors.numpy.save_file(WEIGHTS | {"grid": X[:4].reshape(2, 2)}, "w.irpa")
    halvik("params", "convert", "w.irpa", "--output=w.irpa")
    peer = [tool("iree-run-module"), *call("scopes", "local-sync")]
    check_scopes(peer, in_every_scope("w.irpa"))
    flags = ["--parameters=w.irpa", "--parameter_mode=preload", "--extract=bias=bias.bin"]
    execute(tool("iree-dump-parameters"), *flags)
    assert Path("bias.bin").read_bytes() == WEIGHTS["bias"].tobytes()
    index = iree.runtime.ParameterIndex()
    index.load("w.irpa")
    grid = iree.runtime.parameter_index_entry_as_numpy_ndarray(dict(index.items())["grid"])
    np.testing.assert_array_equal(grid, X[:4].reshape(2, 2), strict=True)


def test_types_and_shapes_come_from_irees_metadata():
    index = iree.runtime.ParameterIndex()
    iree.runtime.parameter_index_add_numpy_ndarray(index, "a", np.zeros((2, 3), np.uint16))
    index.create_archive_file("w.irpa")
    entry = listed("w.irpa")["a"]
    assert (entry["dtype"], entry["shape"], entry["length"]) == ("uint16", [2, 3], 12)


def test_convert_excludes_renames_and_strips():
    save_gguf({"a=b": X, "c": X * 2, "d": X}, "w")
    convert = ["params", "convert", "w", "--output=w.irpa"]
    halvik(*convert, "--exclude=d", "--rename=a=b=e")
    assert extracted("w.irpa") == as_bytes({"e": X, "c": X * 2})
    assert 'parameter "d" already' in refusal(*convert, "--rename=c=d")
    assert 'no parameter "z"' in refusal(*convert, "--exclude=z")
    assert "only IRPA" in refusal("params", "convert", "w", "--output=w.gguf")
    halvik(*convert, "--strip")
    entry = listed("w.irpa")["c"]
    assert (entry["splat"], entry["length"], entry["shape"]) == ("00", 20, [5])


@pytest.mark.parametrize(("version", "alignment"), [(3, 32), (2, 32), (3, 1), (3, 4096)])
def test_gguf_with_every_type_and_any_metadata(version, alignment):
    rng, writer = np.random.default_rng(1), gguf.GGUFWriter("w", "test")
    writer.add_custom_alignment(alignment)
    for kind in gguf.GGUFValueType:
        value = {"STRING": "größe", "ARRAY": [[["a"], ["b", "c"]], [[1.5]]]}.get(kind.name, 1)
        writer.add_key_value(f"a.key.long.enough.to.be.skipped.{kind.name}", value, kind)
    writer.add_token_list([f"token{number}" for number in range(3000)])
    data = {}
    for kind, (_, block_size) in gguf.GGML_QUANT_SIZES.items():
        data[kind.name] = rng.integers(256, size=(3, 5, 2 * block_size), dtype=np.uint8)
        writer.add_tensor(kind.name, data[kind.name], raw_dtype=kind)
    finish(writer)
    with Path("w").open("r+b") as file:
        file.write(b"GGUF" + struct.pack("<I", version))

    found = {k: (e["offset"], e["length"], e["shape"]) for k, e in listed("w").items()}
    assert found == {
        tensor.name: (tensor.data_offset, tensor.n_bytes, tensor.shape.tolist()[::-1])
        for tensor in gguf.GGUFReader("w").tensors
    }
    assert found.keys() == {kind.name for kind in gguf.GGMLQuantizationType}
    assert extracted("w") == as_bytes(data)


def test_unknown_gguf_type_fails_only_its_own_tensor():
    save_gguf(WEIGHTS | {"future": X}, "w")
    reader = gguf.GGUFReader("w", "r+")
    reader.tensors[-1].field.parts[4][0] = 999
    reader.data.flush()
    check_scopes(run_scopes("local-sync"), in_every_scope("w"))
    assert "999" in listed("w")["future"]["problem"]
    assert "999" in refusal("params", "extract", "w", "--key=future", "--output=out")
    assert "--exclude" in refusal("params", "convert", "w", "--output=w.irpa")


def test_split_gguf_loads_from_any_part():
    save_gguf(WEIGHTS, "w.gguf", split_max_tensors=2, small_first_shard=True)
    parts = sorted(Path().glob("w-*-of-00003.gguf"))
    for given in (parts[:1], parts[2:], parts):
        assert extracted(*given) == as_bytes(WEIGHTS)
        assert halvik("params", "list", *given).stderr == ""
    parts[1].unlink()
    assert parts[1].name in refusal("params", "list", parts[0])
    assert "-00003-of-00003.gguf" in refusal("params", "list", parts[2].rename("renamed"))


def test_safetensors_keep_their_types_and_shapes():
    dtypes = [*map(np.dtype, "?bBhHiIlLefdF"), np.dtype(ml_dtypes.bfloat16)]
    tensors = {dtype.name: np.arange(6).reshape(2, 3).astype(dtype) for dtype in dtypes}
    tensors |= {"scalar": np.array(3, np.int32), "empty": np.zeros((0, 4), np.float32)}
    safetensors.numpy.save_file(tensors, "w", metadata={"format": "np"})
    halvik("params", "convert", "w", "--output=w.irpa")
    for path in ("w", "w.irpa"):
        found = {key: (e["dtype"], tuple(e["shape"])) for key, e in listed(path).items()}
        assert found == {key: (t.dtype.name, t.shape) for key, t in tensors.items()}
        assert extracted(path) == as_bytes(tensors)


def described(dtype="U8", shape=(4,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


ONE = json.dumps(described()).encode()
HEADERS = [
    {"a": described(), "__metadata__": None},
    {"a": described() | {"extra": [1]}},
    {"a": described(), "b": described(shape=[0], offsets=[0, 0])},
    b' \n{"a": %s}  ' % ONE,
    *({"a": described(f"F8_{name}")} for name in ("E4M3", "E5M2", "E8M0", "E4M3FNUZ", "E5M2FNUZ")),
    {"a": described("F4", [8])},
    {"a": described("F6_E2M3", [4], [0, 3]), "b": described(shape=[], offsets=[3, 4])},
    {"a": described("F6_E3M2", [6])},
    {"a": described("F4", [9])},
    {"a": described("F128")},
    {"a": described(shape=[5])},
    {"a": described(shape=[-4])},
    {"a": described(shape=[4.0])},
    {"a": described(shape=[2**62 + 1, 4])},
    {"a": described(shape=[5], offsets=[0, 5])},
    {"a": described(shape=[3], offsets=[0, 3])},
    {"a": described(shape=[3], offsets=[1, 4])},
    {"a": described(offsets=[4, 0])},
    {"a": described(offsets=[0, 4, 4])},
    {"a": described(), "b": described()},
    {"a": described(), "__metadata__": {"count": 1}},
    {"a": described(), "b": None},
    {"a": {"dtype": "U8", "shape": [4]}},
    {},
    b'{"a": {"dtype": "U8", %s}' % ONE[1:],
    b'{"\xff": %s}' % ONE,
    b'{"a": %s}\0' % ONE,
]


@pytest.mark.parametrize("header", HEADERS, ids=range(len(HEADERS)))
def test_safetensors_is_judged_as_its_own_reader_judges(header):
    Path("w").write_bytes(raw_safetensors(header, b"wxyz"))
    try:
        expected = safetensors.deserialize(Path("w").read_bytes())
    except safetensors.SafetensorError:
        assert refusal("params", "list", "w").startswith("error: w: ")
    else:
        assert extracted("w") == {key: bytes(tensor["data"]) for key, tensor in expected}


def test_shard_index_stays_in_its_folder_and_tells_the_truth():
    Path("model").mkdir()
    for path in ("outside", "model/inside"):
        safetensors.numpy.save_file({"a": X}, path)
    for homes, cause in [
        ({"a": "../outside"}, "outside its folder"),
        ({"a": str(Path("outside").absolute())}, "outside its folder"),
        ({"a": "index.json"}, "itself sharded"),
        ({"a": "gone\x1b[2J"}, r"gone\u{1b}[2J"),
        ({"b": "inside"}, "no such tensor"),
    ]:
        Path("model/index.json").write_text(json.dumps({"weight_map": homes}))
        assert cause in refusal("params", "list", "model/index.json")


def test_names_stay_text():
    names = ["../up", "..", "a/b", "a\\b", '"q"', "\x1b[2J\n\x9b\u202e", "\0", "größe😀", "", "NUL"]
    names += ["same", "SAME", "x" * 300, "x" * 301, str(Path("absolute").absolute())]
    tensors = {name: np.uint8([number]) for number, name in enumerate(names)}
    safetensors.numpy.save_file(tensors, "w")
    assert listed("w").keys() == set(names)
    for style in ("text", "json"):
        lines = halvik("params", "list", "w", f"--format={style}").stdout.split("\n")
        assert len(lines) == len(names) + 3
        assert all(line.isprintable() for line in lines)
    assert sorted(extracted("w").values()) == sorted(as_bytes(tensors).values())
    assert sorted(path.name for path in Path().iterdir()) == ["out", "w"]
    assert [path.is_file() for path in Path("out").iterdir()] == [True] * len(names)


def test_extract_replaces_a_link_and_does_not_follow_it():
    safetensors.numpy.save_file({"a": X, "b": X}, "w")
    Path("precious").write_text("kept")
    Path("out").mkdir()
    Path("out/a.bin").symlink_to("../precious")
    assert extracted("w", "--key=a") == {"a": X.tobytes()}
    assert Path("precious").read_text() == "kept"


def test_what_is_not_a_weight_file_is_named():
    for contents, cause in [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\3\4 and so on", "zip archive"),
        (b'{"model_type": "gpt2"}', "no `weight_map`"),
        (b"GGUF\1\0\0\0", "version 1"),
        (b"GGUF\0\0\0\3", "big-endian"),
    ]:
        Path("w").write_bytes(contents)
        assert cause in refusal("params", "list", "w")
    assert "it is a folder" in refusal("params", "list", ".")
