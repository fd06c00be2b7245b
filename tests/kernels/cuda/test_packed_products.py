"""A GPU's products of packed calls."""

import pytest

from hpcgen.kernels import packed
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.methods.cohorts.kinship import self_test
from tests.kernels.test_packed import check_products


@pytest.mark.parametrize(
    "case", [(1, 3, 1, 0, 1, 0), (300, 1100, 0.99, 0.05, 2, 1), (1024, 300, 0.5, 0, 1, 2)]
)
def test_a_gpu_gives_the_plain_sums(new_device, case):
    check_products(packed.packed_device(new_device(), 1), *case)


def test_a_gpu_gives_the_cpus_product_with_a_kinship(new_device):
    assert self_test(new_device()) == self_test(CpuDevice())
