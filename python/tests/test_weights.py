"""Weight files that other readers get wrong."""

import json
import struct

import gguf
import numpy as np
import pytest
import safetensors.numpy

import halvik as rt
from support import FOUR, compiled, in_child, same

WEIGHTS = {"scale": FOUR * 2, "bias": FOUR + 5}


def check(uri, parameters):
    result = rt.load(compiled("weights", uri), uri, parameters).main(FOUR)
    same(result, FOUR * WEIGHTS["scale"] + WEIGHTS["bias"])


def index_of(path):
    index = rt.ParameterIndex()
    index.load(path)
    return index


def save_gguf(path, raw=()):
    """`WEIGHTS` and nested arrays, after the bytes in `raw`, each under the name of its type."""
    writer = gguf.GGUFWriter(path, "test")
    writer.add_array("nested", [[["a"], ["b", "c"]], [[1.5]]])
    for kind, data in raw:
        writer.add_tensor(kind.name, data, raw_dtype=kind)
    for key, tensor in WEIGHTS.items():
        writer.add_tensor(key, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def save_misaligned(path, keys):
    """`WEIGHTS` as safetensors under these keys, two bytes past a multiple of 64."""
    header = {
        key: {"dtype": "F32", "shape": [4], "data_offsets": [16 * place, 16 * place + 16]}
        for place, key in enumerate(keys)
    }
    text, data = json.dumps(header).encode().ljust(250), np.stack(list(WEIGHTS.values()))
    path.write_bytes(struct.pack("<Q", len(text)) + text + data.tobytes())
    return path


def test_gguf_has_every_type_at_its_length(uri, tmp_path):
    sizes = gguf.GGML_QUANT_SIZES.items()
    raw = [(kind, np.full((3, 2 * size), kind.value, np.uint8)) for kind, (_, size) in sizes]
    index = index_of(save_gguf(tmp_path / "w.gguf", raw))
    entries = dict(index.items())
    for kind, data in raw:
        assert bytes(entries[kind.name].file_view) == data.tobytes()
    check(uri, index)


def test_an_unknown_gguf_type_fails_only_its_own_tensor(uri, tmp_path):
    path = save_gguf(tmp_path / "w.gguf", [(gguf.GGMLQuantizationType.I8, np.zeros(4, np.uint8))])
    reader = gguf.GGUFReader(path, "r+")
    reader.tensors[0].field.parts[4][0] = 999
    reader.data.flush()
    index = index_of(path)
    check(uri, index)
    with pytest.raises(NotImplementedError, match="999"):
        _ = dict(index.items())["I8"].file_view


@in_child
def test_a_gguf_that_is_cut_off_is_refused(device, uri, tmp_path):
    whole, cut = save_gguf(tmp_path / "w.gguf"), tmp_path / "cut.gguf"
    cut.write_bytes(whole.read_bytes()[: gguf.GGUFReader(whole).data_offset])
    with pytest.raises((ValueError, IndexError, RuntimeError), match=r"cut\.gguf"):
        rt.load(compiled("weights", uri), device, cut)


def test_safetensors_names_are_unescaped(tmp_path):
    keys = ['a"b\\c\n', "größe/😀"]
    assert [key for key, _ in index_of(save_misaligned(tmp_path / "w", keys)).items()] == keys


def test_an_index_of_shards_loads_them_all(uri, tmp_path):
    homes, path = {key: f"{key}.safetensors" for key in WEIGHTS}, tmp_path / "w.index.json"
    for key, home in homes.items():
        safetensors.numpy.save_file({key: WEIGHTS[key]}, tmp_path / home)
    path.write_text(json.dumps({"weight_map": homes}))
    check(uri, path)


@in_child
def test_a_misaligned_tensor_reaches_the_program(uri, tmp_path):
    check(uri, save_misaligned(tmp_path / "w.safetensors", WEIGHTS))


@in_child
def test_saving_over_a_mapped_archive_leaves_both_whole(uri, tmp_path):
    path = tmp_path / "w.irpa"
    rt.save_archive_file(WEIGHTS, path)
    index = index_of(path)
    index.add_buffer("more", FOUR)
    index.create_archive_file(path)
    check(uri, index)
    check(uri, path)


def test_the_first_of_two_files_wins_with_a_warning(uri, tmp_path):
    first, second = tmp_path / "first.irpa", tmp_path / "second.irpa"
    rt.save_archive_file(WEIGHTS, first)
    rt.save_archive_file({"bias": FOUR}, second)
    with pytest.warns(UserWarning, match=r'first\.irpa and .*second\.irpa have "bias"'):
        check(uri, [first, second])
