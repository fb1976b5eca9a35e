"""Halvik launches what IREE does, for the programs that the self-test has compiled already."""

import pytest

from tests.cuda.launches import assert_same_arguments, assert_same_launches, compare, input_flags
from tests.e2e.harness.compiler import TARGETS, compile_text
from tests.e2e.selftest import archive

FORMAT = "cuda-nvptx-fb"


@pytest.mark.parametrize("entry", [pytest.param(it, id=it.name) for it in archive.read("programs")])
def test_a_program(entry, tmp_path):
    (module := tmp_path / "module.vmfb").write_bytes(entry.modules[FORMAT])
    compare([f"--module={module}", *input_flags(entry.inputs, tmp_path)], tmp_path)


def test_a_kernel_whose_name_is_no_symbol_of_ptx(tmp_path):
    text = """func.func @"a$b.c"(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = arith.mulf %x, %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    flags = [f"--module={compile_text(text, *TARGETS['cuda'])}", "--input=4xf32=1"]
    flags.append("--function=a$b.c")
    (launch,) = compare(flags, tmp_path)
    assert launch["kernel"].startswith("a_b_c_dispatch_0")


def pointer(allocation, offset=0, first=7):
    return {"allocation": allocation, "offset": offset, "bytes": [first, 0]}


@pytest.mark.parametrize(
    "wrong",
    [
        [pointer(5), pointer(6, first=9), 4],
        [pointer(6, first=9), pointer(5), 3],
        [pointer(5), pointer(5, first=9), 3],
        [pointer(5, offset=16), pointer(6, first=9), 3],
        [None, pointer(6, first=9), 3],
    ],
)
def test_the_comparison_sees_a_wrong_argument(wrong):
    theirs = [pointer(1), pointer(2, first=9), 3]
    assert_same_arguments([pointer(5), pointer(6, first=9), 3], theirs)
    with pytest.raises(AssertionError):
        assert_same_arguments(wrong, theirs)


def test_the_comparison_lets_only_independent_launches_swap():
    def launch(name, allocation):
        return {"kernel": name, "grid": [1, 1, 1], "arguments": [pointer(allocation, first=0)]}

    a, b, after_a = launch("a", 1), launch("b", 2), launch("c", 1)
    assert_same_launches([b, a, after_a], [a, after_a, b])
    for wrong in [after_a, a, b], [a, after_a], [a, after_a, b | {"grid": [2, 1, 1]}]:
        with pytest.raises(AssertionError):
            assert_same_launches(wrong, [a, after_a, b])
