"""Modules for VMVX, for the inline HAL, and with their kernels in a system library."""

import ctypes
import pickle
import platform
import random

import numpy as np
import pytest
from iree import compiler

import halvik as rt
from support import FOUR, same
from tests.e2e.harness.compiler import CPU_VARIANTS, compile_fixture, compile_text

CHECKED = ["vmvx", "vmvx-microkernels", "inline-static", "inline-dynamic-vmvx"]
PAIRS = np.float32([[1, 2], [3, 4], [5, 6]])


def add(variant):
    return compile_fixture("add", *CPU_VARIANTS[variant])


def test_a_program_written_for_iree_runs_with_only_its_import_changed():
    source = """module @sums {
      func.func @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
        %y = arith.addf %x, %x : tensor<4xf32>
        return %y : tensor<4xf32>
      }
    }"""
    binary = compiler.tools.compile_str(source, target_backends=["vmvx"])
    context = rt.SystemContext(config=rt.Config("local-task"))
    context.add_vm_module(rt.VmModule.copy_buffer(context.instance, binary))
    same(context.modules.sums["twice"](FOUR).to_host(), 2 * FOUR)


@pytest.mark.parametrize("variant", CPU_VARIANTS)
def test_each_runs_on_the_cpu_with_no_device_named_and_not_on_a_gpu(variant):
    result = rt.load(add(variant)).add(PAIRS, PAIRS)
    same(result, 2 * PAIRS)
    assert result.device is rt.get_device("local-task")
    with pytest.raises((ValueError, RuntimeError), match="compiled for local"):
        rt.load(add(variant), "vulkan")


@pytest.mark.parametrize("variant", ["inline-static", "inline-dynamic"])
def test_an_inline_module_can_be_added_to_a_context(variant):
    def added_on(uri):
        context = rt.SystemContext(config=rt.Config(uri))
        context.add_vm_module(rt.VmModule.mmap(context.instance, str(add(variant))))
        return context.modules.module

    same(added_on("local-sync").add(PAIRS, PAIRS), 2 * PAIRS)
    with pytest.raises(ValueError, match=r"argument 1.*expected 3x2xf32, found 3x2xf64"):
        added_on("local-sync").add(
            PAIRS, rt.asdevicearray(rt.get_device("local-sync"), np.ones((3, 2)))
        )
    with pytest.raises((ValueError, RuntimeError), match="compiled for local"):
        added_on("vulkan")


@pytest.mark.parametrize("variant", CPU_VARIANTS)
def test_only_bytecode_runs_when_untrusted(variant):
    if variant in CHECKED:
        same(rt.load(add(variant), untrusted=True).add(PAIRS, PAIRS), 2 * PAIRS)
    else:
        with pytest.raises(RuntimeError, match=r"untrusted.*elf.*unchecked"):
            rt.load(add(variant), "local-task", untrusted=True)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="FMA4 is x86-64's")
def test_inline_kernels_for_another_cpu_are_refused():
    """Such a module doesn't say what it needs. No processor since 2017 has FMA4."""
    source = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = math.fma %x, %x, %x : tensor<8xf32>
      return %y : tensor<8xf32>
    }"""
    flags = [it.replace("=host", "=bdver1") for it in CPU_VARIANTS["inline-dynamic"]]
    with pytest.raises((ValueError, RuntimeError), match="another CPU and need fma4"):
        rt.load(compile_text(source, *flags))


GATHER = """
func.func @main(%table: tensor<?xf32>, %at: tensor<1xi32>) -> tensor<1xf32> {
  %empty = tensor.empty() : tensor<1xf32>
  %found = linalg.map ins(%at : tensor<1xi32>) outs(%empty : tensor<1xf32>) (%i: i32, %_: f32) {
    %index = arith.index_cast %i : i32 to index
    %value = tensor.extract %table[%index] : tensor<?xf32>
    linalg.yield %value : f32
  }
  return %found : tensor<1xf32>
}"""


@pytest.mark.parametrize("variant", ["vmvx", "inline-static"])
def test_a_read_outside_a_binding_is_an_error_and_the_model_goes_on(variant):
    model = rt.load(compile_text(GATHER, *CPU_VARIANTS[variant]), untrusted=True)
    for index in (4, -1, 1 << 30):
        with pytest.raises((IndexError, RuntimeError), match=r"outside a vm\.buffer of 16 bytes"):
            model.main(FOUR, np.int32([index])).to_host()
        same(model.main(FOUR, np.int32([3])), FOUR[3:])


FLOATS = """
!f = tensor<8xf32>
func.func @main(%a: !f, %b: !f) -> (!f, !f, !f, tensor<8xi1>) {
  %rest = arith.remf %a, %b : !f
  %least = arith.minimumf %a, %b : !f
  %most = arith.maximumf %a, %b : !f
  %differs = arith.cmpf one, %a, %b : !f
  return %rest, %least, %most, %differs : !f, !f, !f, tensor<8xi1>
}"""


@pytest.mark.parametrize("variant", ["vmvx", "inline-static"])
def test_operations_on_floats_have_mlirs_meaning(variant):
    a = np.float32([7, -7, 5.5, np.nan, 1, 2, 3, np.inf])
    b = np.float32([4, 4, -2, 1, np.nan, 2, np.inf, 1])
    with np.errstate(invalid="ignore"):
        expected = np.fmod(a, b), np.minimum(a, b), np.maximum(a, b), (a < b) | (a > b)
    found = rt.load(compile_text(FLOATS, *CPU_VARIANTS[variant])).main(a, b)
    for result, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def shuffling_loop(name, rng):
    """A loop that carries values of both widths, each made from another; and what it gives."""
    widths = rng.choices([32, 64], k=rng.randint(2, 5))
    order = rng.sample(range(len(widths)), len(widths))
    types = ", ".join(f"i{it}" for it in widths)

    def moved(prefix):
        for to, at in enumerate(order):
            cast = {0: "bitcast", 32: "extui", -32: "trunci"}[widths[to] - widths[at]]
            yield f"%{prefix}n{to} = arith.{cast} %{prefix}{at} : i{widths[at]} to i{widths[to]}"

    def each(pattern):
        return ", ".join(pattern.format(at=at, bits=it) for at, it in enumerate(widths))

    text = f"""func.func @{name}(%count: i32, {each("%a{at}: i{bits}")}) -> ({types}) {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      {" ".join(moved("a"))}
      %r:{len(widths)} = scf.for %i = %zero to %count step %one
          iter_args({each("%v{at} = %an{at}")}) -> ({types}) : i32 {{
        {" ".join(moved("v"))}
        scf.yield {each("%vn{at}")} : {types}
      }}
      return {each("%r#{at}")} : {types}
    }}"""
    first = values = [rng.getrandbits(it - 1) for it in widths]
    for _ in range(1 + 3):
        values = [values[at] % (1 << widths[to]) for to, at in enumerate(order)]
    return (
        text,
        first,
        [getattr(ctypes, f"c_int{w}")(it).value for w, it in zip(widths, values, strict=True)],
    )


def test_a_loop_carries_values_of_both_widths():
    """The compiler orders the copies of many such branches wrongly."""
    rng = random.Random(0)
    loops = {f"f{n}": shuffling_loop(f"f{n}", rng) for n in range(200)}
    model = rt.load(compile_text("\n".join(it[0] for it in loops.values()), *CPU_VARIANTS["vmvx"]))
    for name, (text, first, last) in loops.items():
        assert list(model[name](3, *first)) == last, text


@pytest.mark.parametrize("variant", CPU_VARIANTS)
def test_each_pickles_until_a_call_changes_its_state(variant):
    source = """util.global private mutable @total = dense<0.0> : tensor<4xf32>
    func.func @add(%x: tensor<4xf32>) {
      %total = util.global.load @total : tensor<4xf32>
      %sum = arith.addf %total, %x : tensor<4xf32>
      util.global.store %sum, @total : tensor<4xf32>
      return
    }
    func.func @less(%x: tensor<4xf32>) -> tensor<4xf32> {
      %total = util.global.load @total : tensor<4xf32>
      %rest = arith.subf %x, %total : tensor<4xf32>
      return %rest : tensor<4xf32>
    }"""
    model = rt.load(compile_text(source, *CPU_VARIANTS[variant]))
    same(model.less(FOUR), FOUR)
    same(pickle.loads(pickle.dumps(model)).less(FOUR), FOUR)
    model.add(FOUR)
    same(model.less(FOUR), 0 * FOUR)
    with pytest.raises(pickle.PicklingError, match="state"):
        pickle.dumps(model)
