"""WGSL that naga or an adapter gets wrong, or takes long over, when it is left to itself."""

import numpy as np
import pytest

import halvik as rt

pytestmark = pytest.mark.parametrize("uri", ["local-task", "vulkan", "gl"])


def source(body, declarations="", element="f32"):
    return f"""{declarations}
        @group(0) @binding(0) var<storage, read_write> x: array<{element}>;
        @compute @workgroup_size(1) fn main() {{ {body} }}"""


def run(uri, text, x, **options):
    x = rt.asdevicearray(uri, x)
    rt.Kernel(uri, text)(x, workgroups=1, **options)
    return x.to_host().tolist()


def test_a_zero_value_is_all_of_its_components(uri):
    body = """
        let v = vec4f(vec3f(), 1.0);
        x[0] = v.x; x[1] = v.z; x[2] = v.w; x[3] = f32(vec3i(vec2i(), 7).y);"""
    assert run(uri, source(body), np.full(4, 9, np.float32)) == [0, 0, 1, 0]


def test_size_and_align_place_members(uri):
    text = source("x[1].b = x[0].a + x[0].b; x[1].c = x[0].c;", element="S")
    text += "struct S { @size(8) a: u32, b: u32, @align(16) c: u32 }"
    expected = [*range(10), 0 + 2, 11, 4, 13, 14, 15]
    assert run(uri, text, np.arange(16, dtype=np.uint32)) == expected


def test_size_places_constants(uri):
    declarations = "struct S { @size(12) a: f32, b: f32 } var<immediate> s: S;"
    text = source("x[0] = s.a; x[1] = s.b;", declarations)
    assert run(uri, text, np.zeros(2, np.float32), constants=[2, 3]) == [2, 3]


@pytest.mark.parametrize("steps", [1000, 200_000])
def test_a_long_loop_runs_to_its_end_or_fails(uri, steps):
    text = source("for (var i = 0u; i < x[0]; i++) { x[1] += 1; }", element="u32")
    try:
        found = run(uri, text, np.uint32([steps, 0]))
    except RuntimeError as error:
        found = str(error)
    assert found == [steps, steps] or (uri == "gl" and steps > 65_000 and "65,535" in found)


def test_constants_that_double_are_refused(uri):
    doubled = "".join(f"const c{n + 1} = array(c{n}, c{n});" for n in range(21))
    with pytest.raises(RuntimeError, match=r"RESOURCE_EXHAUSTED.*parts"):
        rt.Kernel(uri, source("x[0] = 1;", "const c0 = 1.0;" + doubled))


def test_calls_that_double_are_refused(uri):
    doubled = "".join(f"fn g{n + 1}() {{ g{n}(); g{n}(); }}" for n in range(40))
    with pytest.raises(RuntimeError, match=r"RESOURCE_EXHAUSTED.*inlined"):
        rt.Kernel(uri, source("g40();", "fn g0() { x[0] += 1; }" + doubled))


def branches(count):
    return source("".join(f"if x[0] > {n} {{ x[1] += 1; }}" for n in range(count)), element="u32")


def test_branches_in_a_row_work_up_to_a_limit(uri):
    assert run(uri, branches(100), np.uint32([23, 0])) == [23, 23]
    with pytest.raises(RuntimeError, match=r"RESOURCE_EXHAUSTED.*tokens"):
        rt.Kernel(uri, branches(7000))
