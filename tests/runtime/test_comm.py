"""The communicator carries large messages, reduces in order, and starts MPI when needed."""

import pytest

from hpcgen.runtime import comm
from tests.support import run

LARGE_MESSAGES = """
import numpy as np
from hpcgen.runtime.comm import connect
comm, size = connect(), 2**31 + 5

def large():
    array = np.zeros(size, np.uint8)
    array[-1] = 7
    return array

def check(array):
    assert (len(array), array[-1]) == (size, 7)

check(comm.broadcast(large() if comm.is_root else None))
for array in comm.gather(None if comm.is_root else large())[1:]:
    check(array)
if (array := comm.scatter([None, large()] if comm.is_root else [])) is not None:
    check(array)
check(comm.reduce(None if comm.is_root else large(), lambda _, theirs: theirs))
if comm.is_root:
    comm.send(large(), 1)
    while comm.is_sending:
        pass
else:
    while not (received := comm.poll()):
        pass
    check(received[1])
comm.gather(None)
"""


@pytest.mark.slow
@pytest.mark.mpi
def test_messages_of_over_2_gib():
    """Only Open MPI has that limit."""
    run(program=("-c", LARGE_MESSAGES), ranks=2)


@pytest.mark.mpi
@pytest.mark.parametrize("ranks", [2, 5])
def test_a_reduction_joins_the_ranks_in_order(ranks):
    code = "from hpcgen.runtime.comm import connect; comm = connect()\n"
    code += "joined = comm.reduce([comm.rank], list.__add__); comm.is_root and print(joined)"
    assert run(program=("-c", code), ranks=ranks).stdout == f"{list(range(ranks))}\n"


ALONG_THE_TREE = """
from hpcgen.errors import InputError
from hpcgen.runtime.comm import connect
comm = connect()
every = list(range(comm.size))
assert comm.scatter(every if comm.is_root else []) == comm.rank
assert comm.gather(comm.rank) == (every if comm.is_root else [])
assert comm.combine(lambda: comm.rank, tuple) == tuple(every)

def fail_on(ranks):
    if comm.rank in ranks:
        raise InputError(f"fault {comm.rank}")

for expected, call in [
    ("From rank 2 ", lambda: comm.combine(lambda: fail_on([2, 4]), list)),
    ("fault 0", lambda: comm.combine(int, lambda _: fail_on([0]))),
    ("fault 0", lambda: comm.from_root(lambda: fail_on(every))),
]:
    try:
        call()
    except InputError as error:
        assert str(error).startswith(expected), error
    else:
        raise AssertionError(expected)
"""


@pytest.mark.mpi
def test_values_and_failures_travel_along_the_tree():
    run(program=("-c", ALONG_THE_TREE), ranks=7)


@pytest.mark.parametrize(
    ("variables", "starts_mpi"),
    [
        ("", False),
        ("PMI_SIZE=1 PMI_RANK=0", False),
        ("OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", False),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", False),  # srun --pty bash
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=2 PMI_RANK=0", True),  # MPICH's mpiexec in a job
        ("SLURM_STEP_NUM_TASKS=1 PALS_RANKID=0", True),
        ("PMIX_RANK=0", True),
        ("PMI_SIZE=1 HPCGEN_MPI=1", True),
        ("PMI_SIZE=4 HPCGEN_MPI=0", False),
    ],
)
def test_which_launches_start_mpi(variables, starts_mpi):
    code = f"import sys; from {comm.__name__} import connect; sys.modules['mpi4py.MPI'] = None\n"
    code += "try: connect()\nfinally: print('mpi4py' in sys.modules)"
    env = dict(word.split("=") for word in variables.split())
    assert run(program=("-c", code), env=env, status=None).stdout == f"{starts_mpi}\n"
