import numpy as np
import torch

from redlesion.detectors.default.network import PooledGradeHead, pool_features
from redlesion.training.pooled_head_training import correct_pooled_head, fit_pooled_head


def fit_and_predict(grades):
    """Fit on features in which each grade adds ten active cells to one channel."""
    features = torch.rand(len(grades), 3, 50, generator=torch.Generator().manual_seed(0))
    features[:, 0] += torch.arange(50) < 10 * torch.tensor(grades)[:, None]
    head = PooledGradeHead(3)
    fit_pooled_head(head, pool_features(features).numpy(), grades, np.ones(len(grades)), penalty=0.1)
    return head(features[..., None]).numpy()


def test_each_output_separates_its_grades():
    grades = np.arange(200) % 5
    logits = fit_and_predict(grades)
    assert [
        [bool(logits[grades == grade, index].mean() > 0) for grade in range(5)] for index in range(4)
    ] == [[grade > index for grade in range(5)] for index in range(4)]


def test_output_without_both_classes_is_zero():
    logits = fit_and_predict(np.arange(60) % 3)
    assert logits[:, :2].all() and not logits[:, 2:].any()


def test_correction_is_added_to_the_logits():
    torch.manual_seed(0)
    features, head = torch.rand(2000, 3, 1, 1), PooledGradeHead(3)
    descriptors = pool_features(features[..., 0]).numpy()
    corrections = descriptors[:, :4] - np.arange(4)
    expected = head(features).numpy() + corrections
    correct_pooled_head(head, descriptors, corrections)
    np.testing.assert_allclose(head(features), expected, atol=0.05)
