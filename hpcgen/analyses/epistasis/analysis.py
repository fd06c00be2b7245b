"""hpcgen epistasis: a test of interaction for every combination of two to four variants."""

import contextlib
import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.analyses import guarding, mixed_model, searching
from hpcgen.analyses.cohorts import choosing
from hpcgen.analyses.cohorts.cohort import cohort_for, estimator_for
from hpcgen.analyses.epistasis import defaults, messages, output, selection, widening
from hpcgen.analyses.epistasis.jobs import Searches, Workspace
from hpcgen.analyses.epistasis.options import EpistasisOptions
from hpcgen.analyses.epistasis.table import row_bytes
from hpcgen.analyses.epistasis.trait_models import choose_model
from hpcgen.analyses.traits.turns import TraitAnalysis, Turn
from hpcgen.data import inbreeding
from hpcgen.data.options import StudyInputs
from hpcgen.data.sources import input_paths
from hpcgen.errors import UsageError
from hpcgen.io import tsv
from hpcgen.jobs import SearchJob
from hpcgen.kernels.cpu.term_device import fastest_cpu
from hpcgen.kernels.device import Device
from hpcgen.methods.epistasis import self_test
from hpcgen.methods.epistasis.interaction import ChiSquareTest
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.run.analysis import Estimate
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Allocation, Budget, TooLittleMemory, fit_stages
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest, all_of
from hpcgen.run.driver import LEAST_DISK
from hpcgen.run.options import DEFAULT_SEED
from hpcgen.run.results import Results
from hpcgen.runtime import score_ranges
from hpcgen.runtime.checkpoint import Checkpoint, Phase
from hpcgen.runtime.findings import Findings
from hpcgen.runtime.parts import Identity, Layout, PartsFolder
from hpcgen.runtime.schedule import on_pool
from hpcgen.runtime.sharing import SharedSearch
from hpcgen.runtime.speed import measure_speed
from hpcgen.units import MIB, counted, format_size


class Epistasis(TraitAnalysis):
    """The methods stand in the order in which the driver calls them."""

    name = "epistasis"
    options: EpistasisOptions

    def __init__(
        self, context: RunContext, inputs: StudyInputs, options: EpistasisOptions, turn: Turn
    ) -> None:
        defaults.check(options, inputs.adjustment)
        if turn.is_one_of_several and (options.phase or options.plink_output):
            flag = "--phase" if options.phase else "--plink-output"
            raise UsageError(f"{flag} is for one trait. Make a run for each, with --pheno-name.")
        if options.mixed:
            estimator = estimator_for(options.estimator, inputs.adjustment.kinds)
            options = replace(options, estimator=estimator)
        super().__init__(context, options)
        self._inputs = inputs
        self._cohort = cohort_for(
            context, inputs, options.estimator, turn, searches_pairs=not options.pairs
        )
        self._wants_default_screen = defaults.wants_default_screen(options)
        self._null_sample: NullSample | None = None

    def output_paths(self) -> Sequence[Path]:
        return [self.context.path(suffix) for suffix in output.SUFFIXES]

    def input_paths(self) -> Sequence[Path]:
        return input_paths(self._inputs, self.options.set1, self.options.set2, self.options.pairs)

    def load(self, budget: Budget) -> None:
        as_classes = defaults.needs_classes(self.options, self._inputs.adjustment)
        self._study = study = self._cohort.load(as_classes, budget)
        defaults.check_for_trait(self.options, self._inputs.adjustment, study.trait)
        self.comm.on_root(self._check_study)
        self._model = choose_model(study, self._cohort, n_terms=self.options.df)
        given = self.options
        self.options = defaults.with_defaults(given, study.trait)
        self._selection = self.comm.from_root(lambda: selection.select(study.labels, self.options))
        if not given.p_max:
            self.options = defaults.with_p_max_at_least(self.options, self._selection.bonferroni)

    def self_test(self) -> SelfTest | None:
        options = self.options
        names = [options.test or ""]
        if self._model:  # whose screens are the linear test, and for classes Firth's too
            names = ["linear", "logistic"] if self._study.trait.as_classes else ["linear"]
        is_guarded = "logistic" in names and (bool(self._model) or not options.nominal)
        of_search = partial(
            self_test.outcomes, test_names=names, order=options.order, is_guarded=is_guarded
        )
        return all_of([of_search, *self._cohort.self_tests()])

    def gpu_work(self) -> GpuWork:
        n_tests = self._n_tests * (1 + (self.options.permutations or 0))
        scanning = GpuWork(n_tests * self._searches.seconds_each)
        return GpuWork.of_all([scanning, *self._cohort.gpu_work()])

    def trial_speed(self, budget: Budget) -> float | None:
        searches = replace(self._searches, device=budget.device)
        return searches.trial_speed(budget, self._study.root_bytes)

    def can_share(self, budget: Budget) -> bool:
        return True

    def cpu_device(self) -> Device:
        scope = self._selection.scope
        return fastest_cpu(scope.order, scope.n_variants, self._study.dataset.share_incomplete)

    def plan(self) -> Layout:
        dataset, trait = self._study[:2]
        device = self.cpu_device()
        searches = Searches(dataset, trait, self._model, self.options, self._selection, device)
        if self._model:
            screen_p = self.options.screen_p or 1.0
            if self._wants_default_screen:
                screen_p = self.comm.from_root(searches.default_screen)
            self.options = replace(self.options, screen_p=screen_p)
            searches = replace(searches, options=self.options)
        self._searches = searches
        return {"block": self.comm.from_root(searches.choose_block)}

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        self._cohort.allocate(budget)
        self._plan = self._selection.scope.plan(layout["block"])
        if self._searches.device.name != budget.device.name:
            self._searches = replace(self._searches, device=budget.device)
        root_bytes = self._study.root_bytes

        def divide_memory() -> tuple[Workspace, Workspace | None]:
            """Return the device's workspace, and that of any cores that work beside a GPU."""
            first, spare = budget.shared_out()
            with contextlib.suppress(TooLittleMemory):  # then the cores stay idle
                if spare:
                    return (
                        self._searches.divide_memory(self._plan, first, root_bytes),
                        self._on_cpu(self._searches).divide_memory(self._plan, spare, root_bytes),
                    )
            return self._searches.divide_memory(self._plan, budget, root_bytes), None

        stages = (
            self._cohort.components_memory,
            lambda: self._model.null_fit_bytes() if self._model else 0,
            divide_memory,
        )
        *fit_bytes, (workspace, spare) = self.comm.everywhere(lambda: fit_stages(*stages))
        self._fit_bytes = max(fit_bytes)
        self._workspace = workspace
        self._spare_workspace = spare
        n_threads, n_spare = workspace.n_threads, spare.n_threads if spare else 0
        record_bytes = workspace.record_bytes + (spare.record_bytes if spare else 0)
        return Allocation(n_threads, budget.wanted_threads, record_bytes, n_spare)

    def describe(self) -> None:
        if self.options.plink_output:  # whose names depend on the trait
            suffixes = output.plink_suffixes(self._searches.test)
            self.context.outputs.add([self.context.path(suffix) for suffix in suffixes])
        messages.describe_search(
            self._study, self._cohort, self._searches, self._wants_default_screen
        )

    def prepare_forecast(self) -> None:
        def fit_seconds() -> float:
            model = self._model
            return model.null_fit_seconds() + self._cohort.components_seconds() if model else 0

        self._fit_seconds = max(self.comm.allgather(self.comm.everywhere(fit_seconds)))
        if not self._awaits_null_fit:  # which a dry run does not make
            n_threads = self._workspace.n_threads
            searches = self._searches.nominal if self._model else self._searches  # for speed
            seed = self.context.options.seed
            self._null_sample = searches.take_null_sample(self.context, n_threads, seed)

    def measure_speed(self, n_threads: int) -> float:
        """Return this rank's tests a second. Refits under an unfitted model are guessed."""
        searches = self._searches
        if not self._awaits_null_fit:
            job = searches.search(self._plan, self._workspace)
            return measure_speed(job, n_threads, searches.least_score, self.options.top)

        seconds = searches.share_refitted * searches.refit_costs.seconds / n_threads
        if searches.share_refitted < 1:
            screen = searches.table_searches(self._plan, self._workspace)[0]
            screen_speed = measure_speed(screen, n_threads, -math.log10(searches.share_refitted))
            seconds = 2 * seconds + 1 / screen_speed  # more pairs pass than by chance
        return 1 / seconds

    def estimate(self, speeds: list[float]) -> Estimate:
        options, searches, workspace = self.options, self._searches, self._workspace
        n_rows = self._n_expected_rows()
        n_searches = 1 + (options.permutations or 0)

        seconds = n_searches * self._n_tests / sum(speeds) + n_rows * tsv.SECONDS_A_ROW
        seconds += searches.n_null_pairs * searches.refit_costs.seconds + self._fit_seconds

        memory = workspace.n_threads * workspace.thread_bytes + searches.refit_costs.shared_bytes
        memory += min(workspace.record_bytes, 4 * n_rows * searches.test.record_type.itemsize)
        if not searches.device.memory:  # then the host caches the variants, at three bits a call
            n_calls = len(self._selection.indices) * self._study.dataset.n_samples
            memory += min(workspace.cache_bytes, n_calls * 3 // 8)
        memory = max(memory + self._study.root_bytes, self._fit_bytes)

        n_tasks = searches.search(self._plan, workspace).n_tasks
        tests = searching.describe_extent(self._selection.n_tests, n_tasks, options.phase)
        if n_searches > 1:
            tests += f", {n_searches:,} times"
        size = format_size(n_rows * row_bytes(self._study.labels, searches.test))
        rows = f"about {counted(n_rows, 'row')}, {size}"
        return Estimate(tests, memory, seconds, rows, mixed_model.time_note(self._fit_seconds))

    def fingerprints(self) -> Identity:
        options, test = self.options, self._searches.test
        scope, indices, pairs = self._selection[:3]
        sets = indices.tobytes() + repr((scope.n_firsts, scope.seconds)).encode()
        return self._study.fingerprints() | {
            **guarding.fingerprint(self._searches.is_guarded),
            "the test": f"{test.name}, version {test.version}",
            "the kind of task": "tiles of prefixes" if options.order > 2 else None,
            "the sets": hashlib.sha256(sets).hexdigest() if options.set1 else None,
            "--pairs": None if pairs is None else hashlib.sha256(pairs.tobytes()).hexdigest(),
            "--df": options.df if self._model else None,
            "--seed": str(self.context.options.seed) if options.permutations else None,
            "--kinds": list(self._cohort.kinds) or None,
            **self._cohort.fingerprints(),
        }

    def resume_advice(self, stored: Identity, wanted: Identity) -> list[str]:
        return guarding.resume_advice(stored, wanted)

    def compute(self, checkpoint: Checkpoint) -> None:
        options, plan, workspace = self.options, self._plan, self._workspace

        # Fit whatever part of the model is the same for all pairs.
        model_facts: dict[str, Any] = {}
        if self._model:
            self._study = study = self._cohort.with_components(checkpoint)
            model = replace(self._model, trait=study.trait)
            self._model, model_facts = model.fit_null(study, checkpoint)
            model_facts |= self._cohort.facts()
            self._searches = replace(self._searches, trait=study.trait, model=self._model)
        searches = self._searches

        # Test a random sample, which shows whether P values are inflated and how many will pass.
        self._null_sample = self._null_sample_once(checkpoint.parts)

        def judge_sample() -> None:
            messages.describe_inflation(self._study, searches, self._null_sample)
            if checkpoint.parts.is_new:
                self._require_space(checkpoint.parts)

        self.comm.on_root(judge_sample)

        # Search. Under a model, the default screen is widened if it may have missed pairs. A
        # --screen-p that the user gave is kept, with a warning if it is too tight.
        run_search = partial(self._search, checkpoint)
        if self._model and self._wants_default_screen:
            findings, model_facts["screen_p"] = widening.search_until_complete(
                self.comm, searches, self._sample_for_screen(), run_search
            )
        else:
            findings = run_search(searches, None, None)
            if self._model:
                self.comm.on_root(lambda: messages.warn_if_tight(searches, findings))

        # Repeat the search with the trait shuffled, and keep only the best scores.
        permuted = None
        if options.permutations:
            permuted_job = searches.permuted_searches(plan, workspace, self.context.options.seed)
            permuted = checkpoint.within("permutations").search(permuted_job)

        # Clump the best rows, and retest the significant leaders for their verdicts.
        self._output = output.Output(self.context, self._study, searches, checkpoint, findings)
        self._output.prepare(permuted, self._null_sample, model_facts)

    def write(self, results: Results) -> dict[str, Any]:
        return self._output.write(results)

    def _check_study(self) -> None:
        """Root: refuse a test that the genotypes cannot support."""
        qc = self._study.labels.qc
        require_heterozygotes = partial(inbreeding.require_heterozygotes, qc.counts, qc.source.path)
        if self.options.df > 1:
            require_heterozygotes("--df 4", "Leave out --df.")
        if self.options.test == "joint-effects":
            cure = "Use --test allelic."
            if self.options.je_cellmin is not None:
                cure = "Use --test allelic, without --je-cellmin."
            require_heterozygotes("--test joint-effects", cure)
        n_variants = choosing.fewest_in_a_kinship(self._study.genome, leaves_one_out=False)
        if self.options.mixed and n_variants < choosing.FEWEST_VARIANTS:
            raise choosing.too_few_variants(n_variants, "give --kinship in place of --mixed")

    def _search(
        self, checkpoint: Checkpoint, searches: Searches, last_p: float | None, folder: str | None
    ) -> Findings:
        """All ranks: run the job of Searches.search, saving it in a subfolder if one is named."""
        options = self.options
        job = searches.search(self._plan, self._workspace, last_p)
        phase = Phase.of(job, job.share_before, *options.phase) if options.phase else None
        # Ranks can share the writing of a long table, unless the root needs every record.
        root_needs_all = phase or options.plink_output or self.context.launch.returns_results
        shared: SearchJob = job
        if spare := self._spare_workspace:
            on_cpu = self._on_cpu(searches).search(self._plan, spare, last_p)
            shared = SharedSearch(job, on_cpu, checkpoint.n_threads)
            checkpoint = replace(checkpoint, n_threads=checkpoint.n_threads + spare.n_threads)
        findings = (checkpoint.within(folder) if folder else checkpoint).search(
            shared,
            least=searches.least_score,
            top=options.top,
            phase=phase,
            # The tasks of pairs are alike, so each rank can be given a stretch of them.
            schedule=partial(on_pool, in_stretches=options.order == 2),
            may_split=not root_needs_all,
        )
        job.release()
        return findings

    def _on_cpu(self, searches: Searches) -> Searches:
        return replace(searches, device=self.cpu_device())

    @property
    def _awaits_null_fit(self) -> bool:
        return self._model is not None and not self._model.is_fitted

    @property
    def _n_tests(self) -> int:
        """The tests of this run, which for a phase is an estimate."""
        return searching.tests_in_run(self._selection.n_tests, self.options.phase)

    def _n_expected_rows(self) -> int:
        p_max = self.options.p_max or 1
        share_kept = self._null_sample.share_passing(p_max) if self._null_sample else p_max
        n_rows = round(self._n_tests * share_kept)
        return min(n_rows, self.options.top or n_rows)

    def _null_sample_once(self, parts: PartsFolder) -> NullSample | None:
        """All ranks: give the root a nominal null sample. A model's is slow, and so is stored."""
        seed = self.context.options.seed
        if not self._model:
            return self._take_null_sample(seed)
        test = self._searches.test

        def recall() -> NullSample | None:
            notes = parts.read_notes()
            # A sample that was stored without its strongest pairs could not judge the screen.
            is_usable = notes and notes["seed"] == seed and "strongest" in notes
            if is_usable and isinstance(test, ChiSquareTest):
                scores = np.array(notes["scores"])
                return NullSample(test, scores, notes["n_tests"], notes["strongest"])
            return None

        def store() -> None:
            if sample:
                notes = {"scores": sample.scores.tolist(), "n_tests": sample.n_tests, "seed": seed}
                parts.write_notes(notes | {"strongest": sample.strongest})

        sample = self.comm.on_root(recall)
        if not self.comm.any(bool(sample)):
            sample = self._take_null_sample(seed)
            self.comm.on_root(store)
        return sample

    def _sample_for_screen(self) -> NullSample | None:
        """All ranks: give the root the random pairs that judge a screen, whatever --seed is."""
        if self.context.options.seed == DEFAULT_SEED or self._searches.share_refitted == 1:
            return self._null_sample
        return self._take_null_sample(DEFAULT_SEED)

    def _take_null_sample(self, seed: int) -> NullSample | None:
        n_threads = self._workspace.n_threads
        return self._searches.nominal.take_null_sample(self.context, n_threads, seed)

    def _require_space(self, parts: PartsFolder) -> None:
        """Check the disk now, since the number of rows was not known before the null sample."""
        test = self._searches.test
        n_rows = self._n_expected_rows()
        text_bytes = row_bytes(self._study.labels, test)
        n_bytes = n_rows * (text_bytes + test.record_type.itemsize)
        if self.options.plink_output:  # which has the pairs again, in another order
            n_bytes *= 2
        n_chunks = score_ranges.how_many(n_rows, self.comm.size)
        if n_chunks > 1:  # each rank's chunk of the table shrinks as it is copied into place
            n_bytes += min(n_chunks * MIB, n_rows * text_bytes)

        cure = "Keep fewer rows with --p-max or --top." if n_bytes > LEAST_DISK else ""
        try:
            self.context.require_space(LEAST_DISK + n_bytes, cure)
        except storage.StorageError:
            parts.remove()  # or it would stand in the way of that cure
            raise
