"""HyperSMURFClassifier beside the same algorithm in plain scikit-learn: python -m perf.smurf

Each figure is of the calls alone, on one core.
"""

import os
import time

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from hpcgen import HyperSMURFClassifier
from hpcgen.methods.smurf import ensemble
from perf.harness import CORES, processor_name, report

N_ROWS, N_FEATURES, N_POSITIVES, N_PARTS = 200_000, 30, 400, 32


class Plain:
    def fit(self, x: np.ndarray, y: np.ndarray) -> "Plain":
        settings, random = ensemble.Settings(parts=N_PARTS), np.random.default_rng(0)
        positives, negatives, self.forests = ensemble.Positives.of(x[y], settings.k), x[~y], []
        for own in ensemble.choose_negatives(len(negatives), y.sum(), settings, (0,)):
            new = ensemble.oversample(positives.rows, positives.neighbours, settings.fp, random)
            rows = np.vstack([negatives[own], positives.rows, new])
            forest = RandomForestClassifier(settings.trees, max_features=5, min_samples_split=11)
            self.forests.append(forest.fit(rows, np.arange(len(rows)) >= len(own)))
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return sum(forest.predict_proba(x) for forest in self.forests) / N_PARTS


def examples(seed: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(seed).standard_normal((N_ROWS, N_FEATURES), np.float32)
    x[:N_POSITIVES, :4] += 1
    return x, np.arange(N_ROWS) < N_POSITIVES


def timed(model) -> tuple[float, float, float]:
    training, (x, y), start = examples(0), examples(1), time.perf_counter()
    model.fit(*training)
    middle = time.perf_counter()
    scores = model.predict_proba(x)[:, 1]
    return middle - start, time.perf_counter() - middle, roc_auc_score(y, scores)


if __name__ == "__main__":
    print(processor_name())
    os.sched_setaffinity(0, CORES[:1])
    HyperSMURFClassifier(parts=1).fit(*examples(0)).predict(examples(0)[0][:1])  # compiles
    ours, theirs = timed(HyperSMURFClassifier(parts=N_PARTS, random_state=0)), timed(Plain())
    for what, own, plain in zip(("fit", "predict_proba"), ours, theirs, strict=False):
        report(what, f"{plain / own:.1f}x scikit-learn ({own:.2f} s against {plain:.1f})")
    report("AUROC", f"{ours[2]:.3f} against {theirs[2]:.3f}")
