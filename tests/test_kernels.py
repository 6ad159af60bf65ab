import numpy as np
import pytest
import torch

from evpose.model.engines import kernels
from evpose_sdk.models.steps import Attend, PoolSlices


@pytest.mark.parametrize(("length", "count"), [(2048, 20), (128, 16), (32, 16), (8, 8), (100, 7)])
@pytest.mark.parametrize("distinct", [1, 3, 50, 10**6])
def test_largest_finds_the_largest_whatever_the_ties(length, count, distinct):
    rng = np.random.default_rng([length, distinct])
    values = (rng.integers(0, distinct, (1, 40, length)) - 20).astype(np.float32)
    values[0, 0], values[0, 1, ::64] = np.sort(values[0, 0]), 10**7
    found = np.full((1, 40, count), -1)
    kernels.largest(count, np.array([[1.0, 0]]), values, found)
    assert found.min() >= 0 and all(len(set(row)) == count for row in found[0])
    np.testing.assert_array_equal(
        np.sort(np.take_along_axis(values, found, -1)), np.sort(values)[..., -count:]
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(("module", "inputs"), [(Attend(0.3), 2), (PoolSlices(0.2), 1)])
def test_a_kernel_gives_what_its_module_does(module, inputs, dtype):
    stored = np.random.default_rng(0).uniform(0, 255, (inputs, 1, 4, 16, 40)).astype(dtype)
    levels = np.array([[0.5, 100], [0.02, 130]])[:inputs]
    meant = [
        torch.tensor(scale * (one - zero))
        for one, (scale, zero) in zip(stored, levels, strict=True)
    ]
    expected = module(*meant)
    expected = torch.stack(expected if inputs == 1 else [expected]).numpy()
    found = np.empty(expected.shape, np.float32)
    kernels.KERNELS[module.kernel](module.setting, levels, *stored, *found)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_slices_are_pooled_after_a_leaky_relu():
    features = torch.tensor([[-10.0, 4, 0], [-5, -20, -5]]).view(1, 2, 3, 1)
    maxima, means = PoolSlices(0.2)(features)
    np.testing.assert_allclose([maxima.ravel(), means.ravel()], [[4, -1], [2 / 3, -2]], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_neighbours_are_pooled_by_their_maximum(dtype):
    rng = np.random.default_rng(0)
    rows, neighbours = rng.uniform(0, 255, (50, 70)).astype(dtype), rng.integers(0, 50, (1, 9, 4))
    found = np.empty((1, 9, 70), np.float32)
    kernels.pool_neighbours(0.0, np.array([[0.5, 100], [1, 0]]), rows, neighbours, found)
    np.testing.assert_allclose(found, 0.5 * (rows[neighbours].max(axis=2) - 100.0), atol=1e-4)
