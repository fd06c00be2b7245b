"""Test that screens and steps are chosen by enums, so that a misspelling is an error."""

import re

import pytest

from hpcgen.kernels.cpu import scan, screens, terms
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cpu.term_device import TermDevice
from hpcgen.kernels.cuda import program
from hpcgen.kernels.screens import Screen
from hpcgen.kernels.vectors import Step
from tests.kernels.oracles import check_screens_are_typed, check_steps_are_typed


@pytest.mark.parametrize("device_type", [CpuDevice, TermDevice])
def test_a_misspelt_screen_is_an_error_on_the_cpu(device_type):
    check_screens_are_typed(device_type())


def test_a_misspelt_step_is_an_error_on_the_cpu():
    check_steps_are_typed(CpuDevice())


@pytest.mark.parametrize("module", [scan, terms])
def test_there_is_no_kernel_for_a_misspelt_screen(module):
    assert hasattr(module, "LOGISTIC_9")
    assert not hasattr(module, "LOGISTC_9")


def test_every_screen_and_step_is_accounted_for():
    assert set(screens.FUNCTIONS) == set(Screen)
    kernels = program.Program(uses_tensor_cores=True)
    structs = [screen.name.title() for screen in Screen]
    structs += [re.findall(r"<(\w+)", kernels.multiply_slices(step).name)[0] for step in Step]
    assert set(structs) <= set(re.findall(r"^struct (\w+)", kernels.source(), re.MULTILINE))
