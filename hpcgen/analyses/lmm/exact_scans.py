"""The exact scan of one round, for one trait or for several that have the same samples.

Most of its time goes into turning the variants into the basis of the kinship's eigenvectors, which
is done once for all the traits. Each trait's arithmetic is that of its own run.
"""

from functools import partial

from hpcgen.analyses import mixed_model
from hpcgen.analyses.cohorts.sources import DenseKinship
from hpcgen.analyses.lmm.scan import Round, ScanJob, TraitScan
from hpcgen.analyses.lmm.solvers import Solver
from hpcgen.methods.lmm.exact import ExactScan, Spectrum
from hpcgen.runtime.checkpoint import Checkpoint


class ExactScans:
    """Scans a round's variants for several traits at once. All ranks call the methods.

    solvers has each trait's solver, by the text that begins the names of that trait's arrays.
    """

    def __init__(self, checkpoint: Checkpoint, round_: Round, solvers: dict[str, Solver]) -> None:
        self._checkpoint = checkpoint
        self._round = round_
        self._solvers = solvers
        self._store = checkpoint.arrays(f"model{round_.number}")

    def decompose_once(self, kinship: DenseKinship) -> None:
        """Store the eigenvectors for all ranks, unless an earlier attempt has."""
        comm = self._checkpoint.comm
        comm.on_root(lambda: self._store.find_tasks(verify=True))
        if comm.broadcast(bool(self._store.shard_of)):
            return
        kinships = kinship.prepared()

        def decompose() -> None:
            assert kinships
            traits = [solver.study.trait for solver in self._solvers.values()]
            with mixed_model.discarding_on_bad_input(kinship.checkpoint):
                arrays = mixed_model.relatives_arrays(kinships, traits)
                eigenvalues, vectors = kinships.eigen
            # GEMMA's range of ratios is for the matrix as it is given.
            given_scale = kinships.scales[0] if 0.01 < kinships.scales[0] < 100 else 1
            arrays |= {"eigenvalues": eigenvalues * given_scale, "vectors": vectors}
            self._checkpoint.stopper.check()
            mixed_model.store_alone(self._store, arrays)

        comm.on_root(decompose)

    def scan(self) -> None:
        """Test the round's variants for all the traits."""
        comm = self._checkpoint.comm
        arrays, relatives = mixed_model.read_for_tests(comm, self._store)

        def make_job() -> ScanJob:
            study = next(iter(self._solvers.values())).study
            spectrum = Spectrum(arrays["eigenvalues"], arrays["vectors"], study.trait.basis)
            traits = {}
            for prefix, solver in self._solvers.items():
                exact = ExactScan(spectrum, solver.study.trait.residuals)
                test = partial(exact.scan, test=str(solver.options.test))
                traits[prefix] = TraitScan(test, solver.guard(exact.adjusted_trait(), relatives))
            return ScanJob(
                study.dataset, self._round, lambda calls, _: spectrum.rotate(calls), traits
            )

        job = comm.everywhere(make_job)
        self._checkpoint.compute(job, self._round.job_name, job.task_sizes)

    def drop_eigenvectors(self) -> None:
        self._checkpoint.comm.on_root(self._store.remove)
