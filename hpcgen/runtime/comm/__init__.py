"""The communicator, through which ranks talk to each other. No other package knows MPI.

`Communicator` defines the interface, and implements it for a single rank, which needs no MPI
library. `MpiCommunicator` implements it with mpi4py, which is imported only when it is needed.

Three rules keep the ranks from deadlock:

- Only the main thread calls a communicator. The one exception is abort().
- All ranks of a communicator make its collective calls, in the same order.
- No rank leaves that order because of an error. Work that may fail goes through everywhere() or
  on_root(), which raise an expected failure on all ranks together. Any other must abort the job.
"""

from hpcgen.runtime.comm.base import Communicator, Supervisor, Transfer, expected_failure, place
from hpcgen.runtime.comm.launcher import is_hydra, launcher_rank
from hpcgen.runtime.comm.mpi import MpiCommunicator, WrongLauncherError, connect, describe_library
from hpcgen.runtime.comm.rooted import Rooted

__all__ = [
    "Communicator",
    "MpiCommunicator",
    "Rooted",
    "Supervisor",
    "Transfer",
    "WrongLauncherError",
    "connect",
    "describe_library",
    "expected_failure",
    "is_hydra",
    "launcher_rank",
    "place",
]
