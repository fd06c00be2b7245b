"""The modules of a network: groups of nodes with more weight among them than chance would give.

They maximise modularity, by igraph's Leiden algorithm (Traag, Waltman and van Eck 2019,
doi:10.1038/s41598-019-41695-z).
"""

import itertools
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

EDGE_BYTES = 220  # about the most memory that an edge takes, here and in igraph

_MOST_ROUNDS = 20
_LEAST_GAIN = 1e-5  # in modularity, for which another round is made


class Modules(NamedTuple):
    """The nodes that have an edge: by module, and in each the best connected first."""

    nodes: np.ndarray
    modules: np.ndarray  # numbered from 1, the largest first
    degrees: np.ndarray  # each node's number of neighbours, in any module
    modularity: float | None  # None if there is no edge


def find(
    tuples: np.ndarray, weights: np.ndarray, resolution: float, seed: int, check: Callable[[], None]
) -> Modules:
    """Return the modules of the network in which each tuple joins all its nodes.

    tuples is (rows, way), with each row ascending. A row whose weight is not positive is no edge,
    and nodes that several rows join get the highest weight. check() may raise to give up.
    """
    nodes, edges, weights = _distinct_edges(tuples[weights > 0], weights[weights > 0])
    if not len(nodes):
        return Modules(nodes, nodes, nodes, None)
    labels, modularity = _leiden(len(nodes), edges, weights, resolution, seed, check)

    _, first_nodes, labels, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    numbers = 1 + np.argsort(np.lexsort([first_nodes, -sizes]))
    degrees = np.bincount(edges.ravel())
    order = np.lexsort([-degrees, numbers[labels]])
    return Modules(nodes[order], numbers[labels][order], degrees[order], modularity)


def _distinct_edges(
    tuples: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nodes, each edge once as two indices among them, and the edges' weights."""
    is_node = np.bincount(tuples.ravel()) > 0
    places = np.cumsum(is_node) - 1
    sides = list(itertools.combinations(tuples.T, 2))
    keys = np.concatenate([places[low] << 32 | places[high] for low, high in sides])
    weights = np.tile(weights, len(sides))

    order = np.lexsort([-weights, keys])
    firsts = order[np.diff(keys[order], prepend=-1) > 0]
    edges = np.column_stack(np.divmod(keys[firsts], 2**32))
    return np.flatnonzero(is_node), edges, weights[firsts]


def _leiden(
    n_nodes: int,
    edges: np.ndarray,
    weights: np.ndarray,
    resolution: float,
    seed: int,
    check: Callable[[], None],
) -> tuple[np.ndarray, float]:
    """Return each node's label, and the modularity. Each round begins from the last one's."""
    import igraph  # which takes a fraction of a second

    graph = igraph.Graph(n_nodes)
    graph.add_edges(edges)
    weight_list = weights.tolist()
    labels, quality = None, -np.inf
    igraph.set_random_number_generator(random.Random(seed))
    try:
        for _ in range(_MOST_ROUNDS):
            check()
            found = graph.community_leiden(
                "modularity", weight_list, resolution, initial_membership=labels, n_iterations=1
            )
            gain = found.quality - quality
            labels, quality = found.membership, found.quality
            if gain < _LEAST_GAIN:
                break
    finally:
        igraph.set_random_number_generator(random)  # which is igraph's default
    return np.array(labels), graph.modularity(labels, weight_list)
