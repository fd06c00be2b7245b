"""Each kind of fault once. faults.py runs hundreds."""

import pytest

from tests.cluster import faults


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    return faults.Campaign(tmp_path_factory.mktemp("faults"))


@pytest.mark.parametrize(("method", "fault"), faults.schedule(len(faults.FAULTS)))
@pytest.mark.slow
def test_a_fault_loses_nothing(campaign, method, fault):
    """A trial makes its own checks."""
    assert campaign.inject(method, fault, seed=1)
