"""Every stage, at a tiny length, on a few real photographs."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from redlesion import Engine
from redlesion.evaluation.samples import Split
from redlesion.imaging import simulate
from redlesion.inference.cards import CORE_MODELS, Card
from redlesion.inference.factorisation import get_ranks
from redlesion.training import configs
from redlesion.training.compression import is_within_budget
from redlesion.training.data.sources import read_sources
from redlesion.training.pipeline import Pipeline
from redlesion.training.prepare import prepare


def shrink(config, **changes):
    return replace(
        config,
        optimization=replace(config.optimization, steps=2, batch_size=2, validation_count=1),
        **changes,
    )


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def samples(data, work):
    counts, chosen = Counter(), []
    for sample in read_sources(data):
        if sample.source in ("idrid-lesions", "paraguay") and sample.split is not Split.TEST:
            key = (sample.source, sample.split, None if sample.masks else sample.grade)
            counts[key] += 1
            if counts[key] <= (1 if sample.split is Split.TRAIN else 2 if sample.masks else 3):
                chosen.append(sample)
    return prepare(chosen, work)


def test_cpu_recipe_gives_models_that_refer_a_diseased_eye(samples, work, tmp_path, engine):
    recipe = configs.RECIPES["cpu"]
    recipe = replace(
        recipe,
        lesion_network=shrink(recipe.lesion_network),
        landmark_network=shrink(recipe.landmark_network),
        grade_heads=shrink(recipe.grade_heads),
        image_network=shrink(recipe.image_network, cached_copy_count=8),
    )
    Pipeline(samples, recipe, work).run(["detector", "image", "landmarks"], tmp_path)

    trained = Engine("cpu", models=tmp_path)
    assert all(
        Card.read(name, tmp_path).sha256 != Card.read(name).sha256 for name in ("detector", "image", "forest")
    )
    assert all(Card.read(name, tmp_path).figures for name in CORE_MODELS if name != "landmarks")
    analysis = trained.analyse(simulate.simulate_grade(3).jpeg())
    assert trained.model != engine.model and analysis.refer and len(analysis.lesions) > 50
    (log,) = work.glob("detector-*/metrics.jsonl")
    assert json.loads(log.read_text())["HE AUPR, idrid-lesions"] > 0.3


def test_recipe_without_ddr_trains_on_teacher_labels_and_inherits_no_weights(samples, work):
    recipe = configs.RECIPES["without-ddr"]
    assert set(recipe.excluded_sources) == {"ddr", "ddr-lesions"}
    assert recipe.lesion_network.encoder and not recipe.image_network.warm_start
    recipe = replace(
        recipe,
        lesion_teacher=shrink(recipe.lesion_teacher, encoder="resnet18.a1_in1k", crop_size=192),
        lesion_network=shrink(recipe.lesion_network, crop_size=192),
        grade_heads=shrink(recipe.grade_heads),
        compression=shrink(recipe.compression),
        image_network=shrink(recipe.image_network, simulated_view_count=4),
    )
    training = [s for s in samples if s.split is Split.TRAIN and (s.masks or s.grade in (0, 2))]
    held_out = next(s for s in samples if s.split is Split.VALIDATION and s.masks)
    pipeline = Pipeline([*training, held_out], recipe, work)

    network = pipeline.train_lesion_network()
    assert network.grade_head[-1].weight.abs().sum() > 0
    assert get_ranks(network) and is_within_budget(network, recipe.compression)
    assert pipeline.train_image_network().cell_head.weight.abs().sum() > 0
    (diseased,) = (s for s in training if not s.masks and s.grade)
    assert [path.stem for path in work.glob("lesion-teacher-*/labels/*.png")] == [diseased.sha256]
