"""What a launcher's environment variables say about this process, before MPI has started."""

import os

# Launchers set these to the number of processes. SLURM_NTASKS is no use: a batch shell has it.
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
# Cray's launchers set one of these to the process's rank, and may set none of the sizes above.
_CRAY_RANK_VARIABLES = ("PALS_RANKID", "ALPS_APP_PE")
_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMIX_RANK",
    *_CRAY_RANK_VARIABLES,
)


def launcher_size() -> int:
    """Return how many processes the launcher has started, or 0 if no launcher says."""
    return max(_environment_number(name) for name in _SIZE_VARIABLES)


def wants_mpi(n_launched: int) -> bool:
    """Return whether to start MPI. n_launched is 0 if no launcher gave a number of processes.

    A launch of one process does without. It has no use for MPI, and if it is a script, only the
    first command in it would be able to start MPI.
    """
    if "HPCGEN_MPI" in os.environ:
        return os.environ["HPCGEN_MPI"] != "0"
    if n_launched > 1:
        return True
    if n_launched == 0:
        return any(name in os.environ for name in _RANK_VARIABLES)
    if "PMI_SIZE" in os.environ:
        return False
    # The count of 1 may be that of an outer SLURM step, within which Cray's launcher started more.
    return any(name in os.environ for name in _CRAY_RANK_VARIABLES)


def is_hydra() -> bool:
    """Return whether the launcher is Hydra, the mpiexec of MPICH and of Intel MPI."""
    return "MPI_LOCALRANKID" in os.environ


def launcher_rank() -> int:
    """Return this process's rank according to the launcher, or 0, for use where MPI has failed."""
    for name in (*_RANK_VARIABLES, "SLURM_PROCID"):
        if name in os.environ:
            return _environment_number(name)
    return 0


def _environment_number(variable: str) -> int:
    """Return the whole number in an environment variable, or 0 if it holds none."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else 0
