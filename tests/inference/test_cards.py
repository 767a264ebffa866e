import shutil
from dataclasses import replace

import numpy as np
import pytest

from redlesion import Engine
from redlesion.inference import cards
from redlesion.inference.cards import CORE_MODELS, Card, get_model_name, read_all_cards, save_model
from redlesion.inference.errors import ModelError
from redlesion.paths import MODELS


@pytest.fixture
def directory(tmp_path):
    for path in (path for name in CORE_MODELS for path in MODELS.glob(f"{name}.*")):
        shutil.copy(path, tmp_path)
    return tmp_path


def test_cards_are_complete_and_weights_fit_the_size_limits():
    assert all(card.data and card.recipe and card.figures for card in read_all_cards())
    assert all(card.contract for card in read_all_cards() if card.name in CORE_MODELS)
    sizes = [path.stat().st_size for path in MODELS.iterdir()]
    assert sum(sizes) < 80e6 and max(sizes) < 50e6


@pytest.mark.parametrize("name", ["image.onnx", "forest.safetensors", "scorer.json"])
@pytest.mark.parametrize(
    "damage", [lambda path: path.write_bytes(path.read_bytes()[:200]), lambda path: path.unlink()]
)
def test_truncated_or_missing_file_is_named_in_the_error(directory, name, damage):
    damage(directory / name)
    with pytest.raises(ModelError, match=f"{name}.*install redlesion again"):
        Engine(models=directory)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("forest", "features"),
        ("scorer", "features"),
        ("image", "global outputs"),
        ("detector", "kinds"),
        ("detector", "preprocessing"),
    ],
)
def test_mismatched_contract_is_rejected(directory, name, key):
    card = Card.read(name, directory)
    replace(card, contract=card.contract | {key: card.contract[key][::-1]}).write(directory)
    with pytest.raises(ModelError, match=f"{name}.json was made for another version.*{key}"):
        Engine(models=directory)


def test_non_finite_weights_are_rejected(directory):
    card = Card.read("scorer", directory)
    save_model(
        card, {name: array * np.nan for name, array in card.load_weights(directory).items()}, directory
    )
    with pytest.raises(ModelError, match="non-finite"):
        Engine(models=directory)


def test_model_name_depends_on_operating_points_and_pipeline_version_but_not_metrics(directory, monkeypatch):
    card = Card.read("image", directory)
    replace(card, figures={}).write(directory)
    assert get_model_name(directory) == get_model_name()
    replace(card, operating_point=card.operating_point | {"unclearable": 0.1}).write(directory)
    assert get_model_name(directory) != get_model_name()
    shipped = get_model_name()
    monkeypatch.setattr(cards, "PIPELINE_VERSION", cards.PIPELINE_VERSION + 1)
    assert get_model_name() != shipped
