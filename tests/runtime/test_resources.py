import pytest

from hpcgen.runtime import resources
from hpcgen.runtime.comm import Communicator


class Node(Communicator):
    def __init__(self, bindings):
        self.bindings, self.size = bindings, len(bindings)

    def allgather(self, value):
        return self.bindings


@pytest.mark.parametrize(
    ("bindings", "quota", "threads"),
    [
        ([range(12)] * 3, None, 4),
        ([range(4), range(4, 8)], None, 4),
        ([range(8), range(8), range(8, 16)], None, 4),
        ([range(2)] * 3, None, 1),
        ([range(64)] * 2, 8, 4),
    ],
)
def test_ranks_divide_the_cores_that_they_share(monkeypatch, bindings, quota, threads):
    monkeypatch.setattr(resources, "usable_cores", lambda: set(bindings[0]))
    monkeypatch.setattr(resources, "_cgroup_limits", lambda *_: [[quota, 1]] if quota else [])
    assert resources.default_threads(Node([set(cores) for cores in bindings])) == threads
