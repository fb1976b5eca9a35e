"""XLA's own generators, which the `rbg` keys use, with the bits that its CPU back end gives."""

import math
from collections.abc import Sequence

from halvik._compiler.hlo.arrays import Array
from halvik._compiler.hlo.interpreter import Interpreter, rule
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import narrow, shaping
from halvik._compiler.program.dtypes import U32, U64
from halvik._compiler.program.scalar import Scalar, select
from halvik._compiler.program.tensor import compute

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def _halves(x: Scalar) -> list[Scalar]:
    return [x.to(U32), (x >> 32).to(U32)]


def _threefry(key: Scalar, counter: Scalar) -> list[Scalar]:
    keys = _halves(key)
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a, b = (it + key for it, key in zip(_halves(counter), keys, strict=False))
    for turn in range(1, 6):
        for bits in _ROTATIONS[1 - turn % 2]:
            a = a + b
            b = a ^ (b << bits | b >> 32 - bits)
        a, b = a + keys[turn % 3], b + keys[(turn + 1) % 3] + turn
    return [a, b]


def _philox(key: Scalar, first: Scalar, counter: Scalar) -> list[Scalar]:
    """The key is also the upper half of its counter, which began at `first`."""
    keys, words = _halves(key), _halves(counter) + _halves(key + (counter < first).to(U64))
    for _ in range(10):
        a, b = _halves(words[0].to(U64) * 0xD2511F53), _halves(words[2].to(U64) * 0xCD9E8D57)
        words = [b[1] ^ words[1] ^ keys[0], b[0], a[1] ^ words[3] ^ keys[1], a[0]]
        keys = [keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85]
    return words


def _pick(values: Sequence[Scalar], number: Scalar) -> Scalar:
    result = values[0]
    for at, it in enumerate(values[1:], 1):
        result = select(number.equals(at), it, result)
    return result


@rule("rng_bit_generator")
def generate(_: Interpreter, op: Operation, given: Array) -> list[Array]:
    (state,), kind = given, op.results[1].type
    is_threefry, is_wide = op.word("rng_algorithm") == "THREE_FRY", kind.dtype.bits == 64
    each, shape = (2 if is_threefry else 4) // (1 + is_wide), list(kind.shape or [1])
    # The values of one counter are neighbours along one axis.
    if is_threefry:
        axis = next((at for at, it in enumerate(shape) if it % 2 == 0), shape.index(max(shape)))
    else:
        axis, shape = 0, [math.prod(shape)]
    counters = shaping.replaced(shape, axis, -(-shape[axis] // each))

    def element(*at: Scalar) -> Scalar:
        key, first = state.at([0]), state.at([1])
        counter = first + shaping.ravel(shaping.replaced(at, axis, at[axis] / each), counters).to(
            U64
        )
        words = _threefry(key, counter) if is_threefry else _philox(key, first, counter)
        if is_wide:
            words = [
                a.to(U64) | b.to(U64) << 32 for a, b in zip(words[::2], words[1::2], strict=True)
            ]
        return narrow.converted(_pick(words, at[axis] % each), kind.dtype)

    def following(at: Scalar) -> Scalar:
        return state.at([at]) + at.to(U64) * math.prod(counters)

    return [
        (compute([2], following),),
        (shaping.reshape(compute(shape, element, kind.dtype), kind.shape),),
    ]
