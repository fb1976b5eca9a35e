"""Matrix products, convolutions, and the pieces of neural networks."""

import numpy as np

from tests.e2e.harness.cases import case, program
from tests.e2e.harness.inputs import floats, ints


def windows(a, size, axes=(1, 2)):
    """Every square window over two axes, as two more axes at the end."""
    return np.lib.stride_tricks.sliding_window_view(a, (size, size), axes)


def softmax(a):
    return np.exp(a) / np.exp(a).sum(axis=-1, keepdims=True)


@program(tolerance=1e-4)
@case(floats(64, 128), floats(128, 96))
def matmul(a, b):
    return a @ b


@case(floats(13, 29), floats(29, 7))
def matmul_odd(a, b):
    return a @ b


@case(ints(6, 20, dtype=np.int8), ints(20, 9, dtype=np.int8))
def matmul_i8(a, b):
    return np.int32(a) @ np.int32(b)


@case(floats(3, 8, 12), floats(3, 12, 5))
def batch_matmul(a, b):
    return a @ b


@case(floats(19, 33), floats(33))
def matvec(a, b):
    return a @ b


@case(ints(77, low=-99, high=99), ints(77, low=-99, high=99))
def dot(a, b):
    return a @ b


@case(floats(1, 11, 11, 3), floats(3, 3, 3, 4))
def convolution(a, b):
    return np.einsum("nyxcij,ijcf->nyxf", windows(a, 3)[:, ::2, ::2], b)


@case(floats(2, 2, 9, 9), floats(3, 2, 3, 3))
def dilated_convolution(a, b):
    return np.einsum("ncyxij,fcij->nfyx", windows(a, 5, (2, 3))[..., ::2, ::2], b)


@case(floats(1, 7, 7, 4), floats(3, 3, 4))
def depthwise_convolution(a, b):
    return np.einsum("nyxcij,ijc->nyxc", windows(a, 3), b)


@case(floats(1, 8, 8, 3), ints(1, 8, 8, 3))
def pooling(a, b):
    a, b = windows(a, 2)[:, ::2, ::2], windows(b, 2)[:, ::2, ::2]
    return a.max(axis=(4, 5)), a.sum(axis=(4, 5)), b.max(axis=(4, 5))


@program(tolerance=1e-4)
@case(floats(4, 24), floats(24, 32), floats(32, 10))
def perceptron(x, first, second):
    return softmax(np.tanh(x @ first) @ second)


@program(tolerance=1e-4)
@case(floats(2, 12, 16), floats(2, 12, 16), floats(2, 12, 16))
def attention(query, key, value):
    return softmax(query @ key.mT / 4) @ value


# The compiler's Vulkan kernels for this operation repeat each in-place update in every invocation
# of a workgroup, so they are wrong on any runtime. `butterflies` is the transform for all targets.
@program(tolerance=1e-4, targets={"cpu": ()})
@case(floats(32))
def fft(a):
    spectrum = np.fft.rfft(a)
    return spectrum.real, spectrum.imag


@program(tolerance=1e-3)
@case(floats(16), floats(16))
def butterflies(real, imaginary):
    spectrum = np.fft.fft(real + 1j * imaginary)
    return spectrum.real, spectrum.imag
