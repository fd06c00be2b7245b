"""The steps of hpcgen kinship that the root takes alone, before and after the sums."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.analyses import devices
from hpcgen.analyses.kinship.input import Catalogue
from hpcgen.analyses.options import Relatedness
from hpcgen.analyses.session import LEAST_DISK, Forecast, Session, with_scratch
from hpcgen.errors import InputError
from hpcgen.io import kinship, plots
from hpcgen.io.genotypes import Samples
from hpcgen.methods.kinship.estimators import NEED_DOMINANCE, Estimator, King, Kmc, RealKmc
from hpcgen.methods.kinship.job import Assembly, KinshipJob
from hpcgen.methods.kinship.plans import Plan
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.parts import Parts
from hpcgen.runtime.progress import Progress
from hpcgen.units import counted

log = logging.getLogger(__name__)

_BYTES_WRITTEN_A_SECOND = 3e8
_PLOTTED = 2000, 400  # samples at most


def _exports(request: Relatedness) -> tuple[dict[str, tuple[str, kinship.Layout]], list[str]]:
    return kinship.exports(request.format, request.estimator or "", request.kinds)


def output_suffixes(request: Relatedness) -> list[str]:
    files, listings = _exports(request)
    return [*([*files, *listings] or [".h5"]), plots.SUFFIX]


class _Excerpt:
    """For the report: each matrix at every few samples, and the first at more than the others."""

    def __init__(self, n_samples: int, kinds: tuple[str, ...]) -> None:
        self._steps = {kind: -(-n_samples // _PLOTTED[bool(at)]) for at, kind in enumerate(kinds)}
        sizes = {kind: -(-n_samples // step) for kind, step in self._steps.items()}
        self._matrices = {kind: np.empty((n, n), np.float32) for kind, n in sizes.items()}

    def note(self, kind: str, rows: range, columns: range, values: np.ndarray) -> None:
        step, matrix = self._steps[kind], self._matrices[kind]
        down, across = (
            slice(-(-own.start // step), -(-own.stop // step)) for own in (rows, columns)
        )
        with np.errstate(over="ignore"):
            matrix[down, across] = values[-rows.start % step :: step, -columns.start % step :: step]
        matrix[across, down] = matrix[down, across].T

    def contents(self, samples: Samples) -> plots.Plots:
        names = samples.iid[:: next(iter(self._steps.values()))].tolist()
        return {
            "samples": names,
            **{f"kinship_{kind}": own for kind, own in self._matrices.items()},
        }


@dataclass
class Root:
    session: Session
    catalogue: Catalogue
    request: Relatedness
    estimator: Estimator

    def __post_init__(self) -> None:
        """Refuse at once what has no value."""
        estimator, catalogue, kinds = self.estimator, self.catalogue, self.request.kinds
        totals, self._n_samples = estimator.totals, len(catalogue.samples)
        self._n_tests = math.comb(self._n_samples + 1, 2) * catalogue.n_markers
        for kind in kinds:
            if len(kind) > 1 and totals.n_markers < 2:
                self._refuse(kind, "it is a sum over pairs of markers, and there is only one")
            if (
                kind in NEED_DOMINANCE
                and not totals.n_heterozygous
                and not isinstance(estimator, RealKmc)
            ):
                self._refuse(kind, "no call is heterozygous")
        if not totals.n_varying and not isinstance(estimator, Kmc):
            raise InputError(
                f"No marker of {catalogue.path} varies among these samples. Check the filters."
            )
        if (
            isinstance(estimator, King)
            and catalogue.homozygous is not None
            and len(catalogue.homozygous)
        ):
            raise InputError(
                f"KING divides by a sample's heterozygous calls, and {catalogue.path} has none for "
                f"{catalogue.name(catalogue.homozygous)}. Use --remove, or another --estimator."
            )

    def describe(
        self, crews: list[devices.RankResources], wanted_threads: int, memory: int
    ) -> None:
        sizes = counted(self._n_samples, "sample"), counted(self.catalogue.n_markers, "marker")
        kinds, name = ",".join(self.request.kinds), self.request.estimator
        log.info("The %s kinship (%s) of %s, from %s.", name, kinds, *sizes)
        devices.announce(crews, wanted_threads, memory)

    def forecast(
        self, job: KinshipJob, crews: list[devices.RankResources], speed: float, memory: int
    ) -> Forecast:
        """speed is in tests a second, of all threads together."""
        (output, scratch), n_threads = self._disk_bytes(job), sum(crew.n_threads for crew in crews)
        busy = min(1, job.plan.n_tasks / n_threads)
        seconds = self._n_tests / (speed * busy) + (output + scratch) / _BYTES_WRITTEN_A_SECOND
        used = crews[0].n_threads * job.thread_bytes.host
        tests = f"{self._n_tests:,} (pairs x markers) in {counted(job.plan.n_tasks, 'task')}"
        return self.session.forecast(tests, used, memory, seconds, with_scratch(output, scratch))

    def open_parts(self, job: KinshipJob) -> Parts:
        session, request, needed = (
            self.session,
            self.request,
            LEAST_DISK + sum(self._disk_bytes(job)),
        )
        identity = {
            "the command": "kinship",
            **self.catalogue.fingerprints(),
            "--estimator": request.estimator,
            "--kinds": list(request.kinds),
        }
        layout = {"side": job.plan.side, "n_ranges": job.plan.n_ranges}
        cure = "Ask for fewer --kinds or samples. "
        return session.open_parts(identity, layout, lambda: session.require_space(needed, cure))

    def publish(self, plan: Plan, store: ArrayStore, crews: list[devices.RankResources]) -> None:
        session, request = self.session, self.request
        with session.writing_results() as draft:
            assembly, excerpt = (
                Assembly(plan, self.estimator, store),
                _Excerpt(plan.n_samples, request.kinds),
            )
            scales = {kind: assembly.scale(kind) for kind in request.kinds}
            for kind in (
                kind for kind, scale in scales.items() if not scale > 0 and not request.raw
            ):
                store.parts.remove()
                self._refuse(kind, "its diagonal is 0 for every sample")
            whole = draft(".h5") if request.format == "h5" else session.scratch_file()
            with storage.writing(session.options.out):
                n_undefined = self._write(plan, assembly, scales, whole, excerpt)
            plots.write(draft(plots.SUFFIX), excerpt.contents(self.catalogue.samples))
            self._export(whole, draft)
        if n_undefined:
            log.warning(
                f"{counted(n_undefined, 'pair')} of samples had too few calls in common, and "
                "got the value 0. --mind drops samples with many missing calls."
            )
        log.info(
            "Wrote %s.", ", ".join(str(session.path(own)) for own in output_suffixes(request)[:-1])
        )
        session.write_summary(
            {
                **devices.facts(crews),
                "analysis": "kinship",
                "estimator": request.estimator,
                "kinds": request.kinds,
                "format": request.format,
                **self.catalogue.facts,
                "n_tests": self._n_tests,
                "n_results": len(scales) * math.comb(self._n_samples + 1, 2),
                "n_undefined": n_undefined,
                "scales": scales,
            }
        )
        store.parts.remove()

    def _refuse(self, kind: str, why: str) -> None:
        raise InputError(
            f"The kind {kind} is undefined for {self.catalogue.path}: {why}. Change --kinds."
        )

    def _disk_bytes(self, job: KinshipJob) -> tuple[int, int]:
        """Of the output, and of the parts and anything else that is there until the end."""
        n, plan = self._n_samples, job.plan
        whole = n * n * (8 * len(self.request.kinds) + 4 * ("N" in job.recipe.counted))
        exported = sum(layout.n_bytes(n) for _, layout in _exports(self.request)[0].values())
        parts = n * (n + min(n, plan.side)) // 2 * plan.n_ranges * job.pair_bytes
        return exported or whole, parts + whole * bool(exported)

    def _write(
        self,
        plan: Plan,
        assembly: Assembly,
        scales: dict[str, float],
        path: Path,
        excerpt: _Excerpt,
    ) -> int:
        """Returns the number of pairs that have no value."""
        request, samples, n_undefined = self.request, self.catalogue.samples, 0
        with (
            kinship.create(
                path, samples, plan.side, request.estimator or "", plan.n_markers
            ) as file,
            Progress("tiles", plan.n_tiles, self.session.options.quiet) as progress,
        ):
            for rows, columns, sums in assembly.tiles():
                self.session.stopper.check()
                for kind, scale in scales.items():
                    values = assembly.values(
                        kind, rows, columns, sums, None if request.raw else scale
                    )
                    if "N" in sums and (is_undefined := ~np.isfinite(values)).any():
                        n_undefined += int(is_undefined.sum()) // (1 + (rows == columns))
                        values[is_undefined] = 0
                    excerpt.note(kind, rows, columns, values)
                    file.put(
                        f"kinship/{kind}",
                        rows,
                        columns,
                        values,
                        scale=1.0 if request.raw else scale,
                    )
                if "N" in sums:
                    file.put(kinship.N_CALLED, rows, columns, sums["N"])
                progress.advance(1)
        return n_undefined

    def _export(self, whole: Path, draft: Callable[[str], Path]) -> None:
        files, listings = _exports(self.request)
        drafts = {suffix: draft(suffix) for suffix in (*files, *listings)}
        for suffix, (kind, layout) in files.items():
            kinship.export(whole, kind, layout, drafts[suffix], self.session.stopper.check)
        for suffix in listings:
            kinship.write_samples(drafts[suffix], self.catalogue.samples, suffix)
        for suffix, path in drafts.items():
            self.session.note_export(self.session.path(suffix), path)
        dropped = self.catalogue.facts.get("n_samples_dropped")
        if self.request.format == "gemma" and isinstance(dropped, dict) and any(dropped.values()):
            log.warning(
                "GEMMA matches by position: give it a fileset of the samples in %s alone.",
                self.session.path(listings[0]),
            )
