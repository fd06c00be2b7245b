"""Gives the best significant pairs of an iterative fit the exact tests that it approximates."""

import numpy as np

from hpcgen.analyses.cohorts import null_model
from hpcgen.analyses.cohorts.null_model import IterativeModel
from hpcgen.jobs import Arrays, Journal
from hpcgen.methods.cohorts import exact, solver
from hpcgen.methods.cohorts.association import PairTests
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.verdicts.job import NO_TERM, RetestJob
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint

_TYPICAL_TERMS = 4  # of a pair, with those that its retest has selected


def run(
    checkpoint: Checkpoint,
    stored: IterativeModel,
    fitted: PairTests,
    job: RetestJob,
    retests: ArrayStore,
) -> np.ndarray:
    """All ranks: return the exact -log10 P of the first pairs that a job has retested.

    The shape is (pairs, 2): without, and then with, the terms that the pair's retest selected.
    """
    n_pairs = min(len(job.ends), exact.MOST_PAIRS)
    n_samples = len(stored.trait.values)

    def test(kinship: Kinship, journal: Journal, optional_bytes: int) -> dict[int, Arrays]:
        equations = stored.solver(kinship, journal)
        tasks = retests.read_each(sorted(retests.shard_of))
        selected = np.concatenate([task["terms"] for task in tasks])

        def terms_of(pair: int) -> np.ndarray:
            terms = selected[pair][selected[pair] != NO_TERM]
            covariates = job.calls.term_values(terms) if len(terms) else np.empty((0, n_samples))
            return exact.pair_terms(job.calls.copies(job.ends[pair]), covariates, fitted.n_terms)

        def scores(pairs: range) -> np.ndarray:
            name = f"pairs{pairs.start}"

            def solve() -> np.ndarray:
                terms = list(map(terms_of, pairs))
                return exact.scores(equations, fitted.cells, name, terms, fitted.n_terms)

            return journal.once(name, solve)

        length = solver.batch_length(n_samples) // _TYPICAL_TERMS
        batches = [range(n_pairs)[start : start + length] for start in range(0, n_pairs, length)]
        return {0: {"scores": np.vstack(list(map(scores, batches)))}}

    needs = null_model.demand(stored.trait, 2)._replace(optional_bytes=0)
    name = f"exact{retests.name}"
    store = stored.products.run_once(checkpoint, name, "the exact tests", needs, test)
    return checkpoint.comm.from_root(lambda: store.read(0)["scores"])
