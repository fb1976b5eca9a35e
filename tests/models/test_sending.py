"""What Halvik compiles, pickled: with its names, its weights, and no state that a call has left."""

import pickle

import jax
import numpy as np
import pytest

import halvik
from tests.models.decoders import Reference, decoder
from tests.models.graphs import floats, parse, save

W, X = floats(300, 20), floats(3, 300)
LAYER = "layer (float[batch, 300] x) => (float[batch, 20] y) { y = MatMul(x, w) }"


@pytest.fixture
def device():
    return "local-task"


def sent(model):
    return pickle.loads(pickle.dumps(model))


def test_a_model_travels_without_its_source_or_its_file_of_weights(device, tmp_path):
    source, weights = save(parse(LAYER, w=W), tmp_path), tmp_path / "w.irpa"
    model = halvik.compile(source, device=device, weights=weights, check=False)
    model(X)
    for path in (source, weights):
        path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_allclose(sent(model)(x=X)["y"], X @ W, 1e-4, 1e-4)


def test_a_function_of_jaxs_travels(device):
    model = halvik.compile(lambda x: jax.numpy.tanh(x @ W), X, device=device, check=False)
    model(X)
    np.testing.assert_allclose(sent(model)(x=X), np.tanh(X @ W), 1e-4, 1e-4)


def test_a_decoder_travels_until_its_cache_holds_something(build):
    source, ids, mask = decoder("Concat", 1), np.array([[3, 1, 4]]), np.ones((1, 3), np.int64)
    model = build(source, keep_cache=True, check=False)
    landed, expected = sent(model), Reference(source)(ids, mask, 0)
    landed(ids[:, :2], mask[:, :2], cached=0)
    np.testing.assert_allclose(landed(ids[:, 2:], mask, cached=2), expected[:, 2:], 1e-4, 1e-4)
    with pytest.raises(pickle.PicklingError, match="key-value cache"):
        sent(landed)


def test_a_model_that_has_drawn_random_numbers_does_not_start_again(build):
    model = build(parse("noise (float[4] x) => (float[4] y) { y = RandomUniformLike(x) }"))
    model(X[0, :4])
    with pytest.raises(pickle.PicklingError, match="random draws"):
        sent(model)
