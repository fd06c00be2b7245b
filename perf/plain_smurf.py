"""The hyper-ensemble in plain scikit-learn, as a peer.

python -m perf.plain_smurf cv|train|predict DATA PARTS
"""

import pickle
import sys
from pathlib import Path

import h5py
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors

FP, RATIO, K, TREES, MTRY = 2, 3, 5, 10, 5


def read(path):
    with h5py.File(path) as file:
        return file["features"][:], file["texts/0"][:][::2] == ord("1")


def fit(x, y, n_parts):
    random, positives, forests = np.random.default_rng(0), x[y], []
    nearest = NearestNeighbors(n_neighbors=K).fit(positives).kneighbors()[1]
    origins = np.repeat(np.arange(len(positives)), FP)
    for part in np.array_split(random.permutation(np.flatnonzero(~y)), n_parts):
        start, end = (
            positives[origins],
            positives[nearest[origins, random.integers(K, size=len(origins))]],
        )
        negatives = x[part[: RATIO * (FP + 1) * len(positives)]]
        rows = np.vstack([negatives, positives, start + random.random(start.shape) * (end - start)])
        forest = RandomForestClassifier(TREES, max_features=MTRY, min_samples_split=11)
        forests.append(forest.fit(rows, np.arange(len(rows)) >= len(negatives)))
    return forests


def predict(forests, x):
    """In pieces that stay in the cache, which is its quickest way."""
    pieces = np.array_split(x, 1 + len(x) // 50_000)
    sums = [sum(forest.predict_proba(piece)[:, 1] for forest in forests) for piece in pieces]
    return np.concatenate(sums) / len(forests)


if __name__ == "__main__":
    mode, (x, y), n_parts = sys.argv[1], read(sys.argv[2]), int(sys.argv[3])
    model, scores = Path("plain.pickle"), np.empty(len(y))
    if mode == "train":
        model.write_bytes(pickle.dumps(fit(x, y, n_parts)))
        sys.exit()
    if mode == "predict":
        scores = predict(pickle.loads(model.read_bytes()), x)
    else:
        for seen, unseen in StratifiedKFold(10, shuffle=True, random_state=0).split(x, y):
            scores[unseen] = predict(fit(x[seen], y[seen], n_parts), x[unseen])
    np.save("plain.npy", scores)
    Path("plain.txt").write_text(f"{roc_auc_score(y, scores)} {average_precision_score(y, scores)}")
