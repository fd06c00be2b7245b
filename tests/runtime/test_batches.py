"""Batches of tasks in a rank's threads, and the cache that those threads share."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hpcgen.methods.caching import SharedCache
from hpcgen.runtime.worker_pool import WorkerPool, next_batch_length


@pytest.mark.parametrize("in_batches", [False, True])
def test_every_task_is_done_once(in_batches):
    batches = []
    workers = WorkerPool(lambda tasks: batches.append(tasks) or len(tasks), 3, in_batches)
    for tasks in range(700), range(900, 3000), range(0):
        workers.give(tasks)
    while not workers.is_done:
        workers.changed.wait(0.01)
    workers.join()
    assert sorted(task for tasks in batches for task in tasks) == [*range(700), *range(900, 3000)]
    assert workers.units == 2800
    assert (max(map(len, batches)) > 100) == in_batches


@pytest.mark.parametrize(
    ("length", "n_done", "seconds", "expected"),
    [(8, 8, 0.01, 16), (8, 2, 0.01, 8), (8, 8, 0.5, 8), (8, 8, 3, 4), (1, 1, 60, 1)],
)
def test_a_batch_grows_while_it_is_quick_and_shrinks_if_slow(length, n_done, seconds, expected):
    assert next_batch_length(length, n_done, seconds) == expected


def test_threads_make_a_cached_value_once():
    made = []

    def make():
        made.append(threading.get_ident())
        time.sleep(0.05)
        return np.zeros(1)

    cache = SharedCache(8)
    with ThreadPoolExecutor(4) as threads:
        values = list(threads.map(lambda _: cache.get((0,), make), range(4)))
    assert len({id(value) for value in values}) == len(made) == 1


def test_a_full_cache_drops_its_lowest_keys():
    cache = SharedCache(16)
    for key in 2, 0, 1:
        cache.prepare((key,), lambda: np.zeros(1))
    assert [cache.get((key,), lambda: np.ones(1))[0] for key in (2, 1, 0)] == [0, 0, 1]
