"""Fourier transforms as products of small matrices, which run on the tuned kernels."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.lax import FftType

_LARGEST_MATRIX = 64


def _roots(turns: Any, length: int, x: Any) -> Any:
    return np.exp(-2j * np.pi * (turns % length) / length).astype(x.dtype)


def _forward(x: Any) -> Any:
    """Along the last axis."""
    *batch, length = x.shape
    radix = max(it for it in range(1, _LARGEST_MATRIX + 1) if length % it == 0)
    if radix == 1:
        return _by_convolution(x) if length > 1 else x
    places, rest = np.arange(radix), length // radix
    matrix = _roots(np.outer(places, places), radix, x)
    if rest == 1:
        return x @ matrix
    rows = jnp.einsum("...ji,jk->...ki", x.reshape(*batch, radix, rest), matrix)
    rows = _forward(rows * _roots(np.outer(places, np.arange(rest)), length, x))
    return jnp.swapaxes(rows, -1, -2).reshape(x.shape)


def _backward(x: Any) -> Any:
    return _forward(x.conj()).conj() / x.shape[-1]


def _by_convolution(x: Any) -> Any:
    """Bluestein's algorithm, for a length that has no small factor."""
    length = x.shape[-1]
    size, squares = 1 << (2 * length - 2).bit_length(), np.arange(length, dtype=np.int64) ** 2
    chirp, kernel = np.exp(-1j * np.pi * (squares % (2 * length)) / length), np.zeros(size, complex)
    kernel[:length], kernel[size - length + 1 :] = chirp.conj(), chirp.conj()[:0:-1]
    padded = jnp.pad(x * chirp.astype(x.dtype), [(0, 0)] * (x.ndim - 1) + [(0, size - length)])
    spectrum = _forward(padded) * np.fft.fft(kernel).astype(x.dtype)
    return _backward(spectrum)[..., :length] * chirp.astype(x.dtype)


def fft(x: Any, *, fft_type: FftType, fft_lengths: Sequence[int]) -> Any:
    transform = _forward if fft_type in (FftType.FFT, FftType.RFFT) else _backward
    length, x = fft_lengths[-1], x.astype(np.result_type(x.dtype, np.complex64))
    kept = length and length // 2 + 1
    if x.size == 0:
        last = {FftType.RFFT: kept, FftType.IRFFT: length}.get(fft_type, x.shape[-1])
        zeros = jnp.zeros((*x.shape[:-1], last), x.dtype)
        return zeros.real if fft_type == FftType.IRFFT else zeros
    if fft_type != FftType.IRFFT:
        x = transform(x)[..., : kept if fft_type == FftType.RFFT else length]
    for axis in range(-len(fft_lengths), -1):
        x = jnp.swapaxes(transform(jnp.swapaxes(x, axis, -1)), axis, -1)
    if fft_type == FftType.IRFFT:
        mirrored = jnp.flip(x[..., 1 : length - kept + 1], -1).conj()
        return transform(jnp.concatenate([x, mirrored], -1)).real
    return x
