"""What JAX's harnesses leave out: edges of arithmetic, indices out of range, and large arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.pjrt import primitives
from tests.pjrt.reference import agree, normal, on

# Now, since importing the harnesses fails while a default device is set.
primitives.cases()
EDGES = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 1e-20, 3e9, -3e38, np.inf, -np.inf, np.nan])


def test_a_sample_of_jaxs_harnesses(device):
    names = primitives.sample(16, seed=device.id)
    verdicts = {it: primitives.judge(it, device) for it in names}
    assert {k: it for k, it in verdicts.items() if it[0] != "right" and "eig_" not in k} == {}


def test_floats_at_their_edges(device):
    def function(x, y):
        pairs = jnp.maximum, jnp.arctan2, lax.rem, lax.pow, jnp.less
        singles = jnp.sign, jnp.exp, jnp.log, jnp.tanh, lax.round, jnp.cbrt
        integers = [x.astype(it) for it in (np.int8, np.uint32, np.int32)]
        return [it(x[:, None], y[None]) for it in pairs], [it(x) for it in singles], integers

    agree(device, function, EDGES, EDGES)


def test_nan_reaches_a_reduction_and_sorts_last(device):
    def function(x):
        pooled = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3), (1, 3), "VALID")
        return x.max(1), x.min(0), x.argmax(1), pooled, jnp.argsort(x.ravel()), jax.nn.relu(x @ x.T)

    agree(device, function, np.stack([EDGES, normal(12), EDGES[::-1]]))


def test_integers_divide_by_zero_and_shift_out_as_in_jax(device):
    def function(x, y):
        pairs = (
            lax.div,
            lax.rem,
            lax.shift_left,
            lax.shift_right_logical,
            lax.shift_right_arithmetic,
        )
        return [it(*jnp.broadcast_arrays(x[:, None], y)) for it in pairs], lax.clz(x)

    edges = np.int32([0, 1, -1, 7, -7, 31, 32, -(2**31), 2**31 - 1])
    agree(device, function, edges, edges)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trigonometry_holds_for_any_argument(device, dtype):
    facts = np.finfo(dtype)
    x = np.r_[
        normal(500) * 2.0 ** np.linspace(-20, facts.maxexp - 3, 500), np.arange(99) * np.pi / 2
    ]
    x = x.astype(dtype)
    with jax.enable_x64():
        found = on(device, lambda it: (jnp.sin(it), jnp.cos(it), jnp.arctan(it)), x)
    for values, function in zip(found, (np.sin, np.cos, np.arctan), strict=True):
        np.testing.assert_allclose(values, function(x.astype(np.longdouble)), 4 * facts.eps)


def test_64_bit_mode_keeps_every_digit(device):
    def function(x, n):
        return x @ x.T, jnp.exp(x).sum(0), jax.scipy.special.erf(x), n * n // 3, jnp.sort(n)

    with jax.enable_x64():
        agree(device, function, normal(5, 7, dtype=float), np.int64([2**31 + 1, -(2**30), 5]))


@pytest.mark.parametrize("count", [3, 700])
def test_a_read_is_clamped_and_a_write_outside_is_dropped(device, count):
    def function(table, rows, updates):
        window = lax.dynamic_slice(table, (rows[0], rows[1]), (2, 3))
        moved = lax.dynamic_update_slice(table, window + 1, (rows[1], rows[0]))
        single = table.at[rows, rows % 7].max(updates[:, 0])
        return table[rows], table.at[rows].add(updates), moved, single, table.at[rows].set(updates)

    rows = np.r_[2**31 - 1, -(2**31), np.random.default_rng(0).integers(-60, 60, count - 2)]
    agree(device, function, normal(50, 6), rows.astype(np.int32), normal(count, 6))


def test_long_axes(device):
    def function(x):
        keys = (x * 9).astype(np.int32)
        running = jnp.cumsum(keys), lax.cumlogsumexp(x, reverse=True)
        return jnp.argsort(keys), lax.top_k(x, 3), x.argmin(), running, jnp.bincount(keys, length=9)

    agree(device, function, normal(70_001))


def test_fourier_transforms_of_long_and_prime_lengths(device):
    x, y = normal(2, 134), normal(67)
    found = on(device, lambda x, y: (jnp.fft.rfft(x), jnp.fft.irfft(y + 0j, 131)), x, y)
    primitives.compare(found[0], np.fft.rfft(x.astype(float)).astype(np.complex64))
    primitives.compare(found[1], np.fft.irfft(y.astype(float), 131).astype(np.float32))


def test_a_matrix_that_is_singular_or_not_positive(device):
    def function(a):
        return (
            jnp.linalg.cholesky(-a),
            jnp.linalg.svd(a, compute_uv=False) + 1,
            jnp.linalg.det(a * 0),
        )

    agree(device, function, np.outer(*[np.float32([1, 2, 3])] * 2))


def test_branches_and_loops_with_any_counts(device):
    def function(x, n):
        chosen = lax.switch(n, [jnp.negative, jnp.square, lambda it: it + 1], x)
        grown = lax.fori_loop(1, n, lambda i, it: it.at[i].add(it[i - 1]), chosen)
        return grown, lax.scan(lambda a, b: (a + b, a), 0.0, x, reverse=True)

    for count in -1, 1, 5:
        agree(device, function, normal(6), np.int32(count))


def test_types_under_a_byte_and_narrow_floats(device):
    def function(x, n):
        small = x.astype(jnp.float8_e4m3fn)
        return small * small, n + n, n.astype(np.int32), lax.bitcast_convert_type(x, np.uint8)

    agree(device, function, normal(8), np.arange(-8, 8).astype(jnp.int4))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("jax.debug.print", lambda it: jax.debug.print("{}", it)),
        ("jax.pure_callback", lambda it: jax.pure_callback(np.sin, it, it)),
        ("eig", jnp.linalg.eig),
        ("elsewhere", lambda it: jax.ffi.ffi_call("elsewhere", it)(it)),
    ],
)
def test_what_is_missing_is_refused_by_name(name, function):
    with pytest.raises((NotImplementedError, jax.errors.JaxRuntimeError), match=name):
        jax.jit(function)(normal(2, 2))


def _checked(x, fails):
    return lax.cond(fails, lambda: jax.pure_callback(np.negative, x, x), lambda: x)


def _checked_at_each_step(x, last):
    return lax.fori_loop(0, 4, lambda at, it: _checked(it, at > last) + 1, x)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, bool])
def test_a_callback_in_a_branch_fails_only_the_calls_that_reach_it(device, dtype):
    x = normal(3, 2).astype(dtype)
    agree(device, _checked, x, False)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"UNIMPLEMENTED.*jax\.pure_callback"):
        jax.jit(_checked)(x, True).block_until_ready()
    agree(device, _checked, x, False)


def test_a_callback_that_a_loop_reaches_late_fails_the_call(device):
    agree(device, _checked_at_each_step, normal(5), 3)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"jax\.pure_callback"):
        jax.jit(_checked_at_each_step)(normal(5), 2).block_until_ready()


@pytest.mark.parametrize("width", [4, 130])
def test_loops_that_update_arrays_change_no_other(device, width):
    """The compiler updates in place whatever it takes to have no other reader."""

    def function(x, rows):
        base, other, zeros = x * 2, x * 3, jnp.zeros_like(x)

        def step(state, row):
            a, b, c, total = state
            row, count = row
            fresh = lax.dynamic_update_slice(base, a[:1] + 1, (count, 0))
            fresh += other.reshape(-1).at[rows.repeat(9)].add(total).reshape(x.shape)
            a, b = a.at[row].add(b[row - 1] + 1), lax.dynamic_update_slice(b, a[:2] + 3, (row, 0))
            a, b = a.at[1].set(b[2] + 1), b.at[2].set(a[1] * 2)
            return (a, b, c.at[row, 3].set(total), total + fresh.sum(1)[5]), (fresh[:, 0], c.max())

        return lax.scan(step, (zeros, zeros, x, 0.0), (rows, jnp.arange(6))), x, zeros

    agree(device, function, normal(150, width), np.int32([5, 6, 149, 900, 5, 0]))


def test_updates_that_read_their_own_array(device):
    def shifted(x, row):
        return lax.dynamic_update_slice(x, x[:9] + 3, (row, 0))

    def function(x, rows):
        def step(state, row):
            a, b = state
            return (shifted(a, row), b.at[row].add(b[row - 1]).at[0, row].set(7)), x * row

        return shifted(shifted(x * 2, 5), 1), lax.scan(step, (x, x), rows)

    agree(device, function, normal(150, 130), np.int32([5, 6, 149, 900, 1, 0]))


def test_a_scans_results_of_one_shape_stay_apart(device):
    def step(total, row):
        return total + row, (total, row * 2, row > 0, row < 1)

    agree(device, lambda it: lax.scan(step, it[0], it), normal(5, 4000))


def test_a_kernel_that_turns_out_only_to_copy(device):
    agree(device, lambda it: ~~it | 0, np.int32([1, 2, 3]))


def test_such_a_kernel_beside_one_that_turns_out_to_give_zero(device):
    agree(device, lambda it: (~~it | 0, it[:1].argmax()), np.int32([1, 2, 3]))


def test_infinite_constants_are_kept_in_a_kernel(device):
    agree(device, lambda it: jnp.logaddexp(-jnp.inf, it), normal(3))
