"""scikit-learn random forests as plain arrays, which load safely under any version."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def flatten_forests(forests: Sequence[Any]) -> dict[str, np.ndarray]:
    """Concatenate the nodes of fitted `RandomForestRegressor`s of equal size. A leaf is its own child."""
    trees = [estimator.tree_ for forest in forests for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        pairs = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(pairs < 0, np.arange(tree.node_count)[:, None], pairs))
    return {
        "roots": roots.reshape(len(forests), -1),
        "children": np.concatenate(children).astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int16),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate([tree.value.ravel() for tree in trees]).astype(np.float32),
    }


def predict_forests(forests: Mapping[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """Return each flattened forest's mean prediction, `(forest_count,)`, for one `(n,)` feature row."""
    features, nodes = features.astype(np.float32), forests["roots"]
    while True:
        right = features[forests["feature"][nodes]] > forests["threshold"][nodes]
        children = forests["children"][nodes, right.astype(int)]
        if (children == nodes).all():
            return forests["value"][nodes].mean(axis=1, dtype=float)
        nodes = children
