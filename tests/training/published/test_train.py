"""The published methods train on `Sample`s through the shared `Trainer`."""

import shutil
from functools import partial

import cv2
import numpy as np
import pytest

from redlesion.domain.lesions import KINDS
from redlesion.evaluation.samples import Sample, Split
from redlesion.grading.tradeoffs import get_tradeoffs_path
from redlesion.imaging import simulate
from redlesion.inference.cards import Card
from redlesion.paths import MODELS
from redlesion.training.published import train
from redlesion.training.published.annotated_fundi import load_annotated_fundi
from redlesion.training.published.config import MASK_SOURCE
from redlesion.training.published.faster_rcnn import train_faster_rcnn


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory, eye = tmp_path_factory.mktemp("masks"), simulate.simulate_grade(3)
    (directory / "eye.jpg").write_bytes(eye.jpeg())
    masks = {kind.code: directory / f"{kind.code}.png" for kind in KINDS}
    for kind in KINDS:
        mask = np.zeros(eye.pixels.shape[:2], np.uint8)
        for x0, y0, x1, y1 in (map(int, lesion.box) for lesion in eye.lesions if lesion.kind is kind):
            mask[y0:y1, x0:x1] = 255
        cv2.imwrite(str(masks[kind.code]), mask)
    create_sample = partial(Sample, directory / "eye.jpg", MASK_SOURCE, masks=masks)
    return [create_sample(Split.TRAIN), create_sample(Split.VALIDATION)]


def test_retraining_replaces_the_card_and_removes_stale_curves(samples, tmp_path):
    models, name = shutil.copytree(MODELS, tmp_path / "models"), "texture-svm"
    (stale_curves := get_tradeoffs_path(models, name, MASK_SOURCE)).touch()
    train.PublishedMethodTrainer(samples, models, tmp_path).train(name)
    card = Card.read(name, models)
    assert card.sha256 != Card.read(name).sha256 and "validation CPM, MA" in card.figures
    assert not stale_curves.exists()


def test_faster_rcnn_trains_to_finite_weights_and_logs_its_steps(samples, engine, tmp_path):
    network = train_faster_rcnn(load_annotated_fundi(samples[:1], engine), tmp_path, steps=2)
    assert all(parameter.isfinite().all() for parameter in network.parameters())
    assert '"step": 2' in (tmp_path / "faster-rcnn/metrics.jsonl").read_text()


def test_missing_mask_source_is_named(tmp_path):
    with pytest.raises(ValueError, match=f"train split of {MASK_SOURCE}"):
        train.PublishedMethodTrainer([], tmp_path, tmp_path).train("texture-svm")
