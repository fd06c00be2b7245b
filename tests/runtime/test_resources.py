"""Ranks divide the cores that they share, within the quota of their control group."""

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
    monkeypatch.setattr(resources, "_cpu_quotas", lambda: [quota] if quota else [])
    assert resources.default_threads(Node([set(cores) for cores in bindings])) == threads


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("4:cpu,cpuacct:/job/step", version_1("cpu,cpuacct/job", "400000"), 4),
        ("4:cpuacct,cpu:/docker/1", version_1("cpu", "200000"), 2),  # a container sees its own
        ("4:cpu:/job", version_1("cpu/job", "-1"), 64),
        ("4:cpuset:/job", version_1("cpu/job", "100000"), 64),
    ],
)
def test_the_quota_of_either_version_of_control_groups(
    tmp_path, monkeypatch, membership, files, threads
):
    for name, content in (files | {"memberships": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(resources, "usable_cores", lambda: set(range(64)))
    assert resources.default_threads(Communicator()) == threads
