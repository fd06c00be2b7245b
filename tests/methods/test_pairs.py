import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.kernels import packing
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.methods.epistasis.logistic import LogisticTest
from hpcgen.methods.epistasis.pairs import PairPlan, PairSearch
from tests.support import bed_rows, random_study


@given(st.integers(2, 60), st.integers(1, 20))
def test_tasks_cover_every_pair_once_in_row_order(n_variants, block):
    plan = PairPlan(n_variants, block)
    blocks = [plan.blocks(task) for task in range(plan.n_tasks)]
    pairs = [(i, j) for rows, columns in blocks for i in rows for j in columns if i < j]
    assert len(pairs) == len(set(pairs)) == math.comb(n_variants, 2)
    starts = [(rows.start, columns.start) for rows, columns in blocks]
    assert starts == sorted(starts)


def test_tasks_of_the_largest_plan_are_exact():
    plan = PairPlan(2**31 - 1, 512)
    assert plan.blocks(2**22 - 1) == (range(512), range(2**31 - 512, 2**31 - 1))
    assert plan.blocks(2**22) == (range(512, 1024),) * 2


@pytest.mark.parametrize(("slab", "cache_bytes"), [(32, 0), (32, 100_000), (64, 10**9)])
def test_slabs_and_cache_do_not_change_a_task(slab, cache_bytes):
    copies, status = random_study(300, 90, seed=0, missing=0.01, maf=(0.02, 0.5))
    classes, plan = packing.Classes.from_labels(status - 1), PairPlan(300, 128)

    def load(variants):
        return packing.pack(bed_rows(copies[variants]), classes)

    def results(job):
        for task in range(plan.n_tasks):
            tally = Counter()
            records = np.concatenate(list(job.run(task, lambda: 2.0, tally)))
            yield records[np.lexsort(records["index"].T)].tobytes(), tally

    test = LogisticTest(CpuDevice())
    whole = list(results(PairSearch(plan, load, test, 128, 10**9)))
    assert list(results(PairSearch(plan, load, test, slab, cache_bytes))) == whole
    assert sum(tally["tests"] for _, tally in whole) == math.comb(300, 2)
