import numpy as np
from sklearn.ensemble import RandomForestRegressor

from redlesion.grading.forest import flatten_forests, predict_forests


def test_plain_arrays_predict_as_scikit_learn_does():
    x, unseen = np.random.default_rng(0).normal(size=(2, 200, 3))
    forests = [
        RandomForestRegressor(20, min_samples_leaf=2, monotonic_cst=(1, 0, -1), random_state=0).fit(x, y)
        for y in (x[:, 0] + x[:, 1] ** 2 > 1, x[:, 2] < 0)
    ]
    np.testing.assert_allclose(
        [predict_forests(flatten_forests(forests), row) for row in unseen],
        np.column_stack([forest.predict(unseen) for forest in forests]),
        atol=1e-6,
    )
