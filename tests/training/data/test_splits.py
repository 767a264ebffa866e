from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from redlesion.evaluation.samples import Sample, Split
from redlesion.training.data.splits import resolve_splits


def resolve(rows):
    """Each row is a source, a split, the index of its picture, and further attributes."""
    samples = [
        Sample(Path(f"{i}.jpg"), source, split, **more) for i, (source, split, _, more) in enumerate(rows)
    ]
    return resolve_splits(samples, np.eye(8)[[row[2] for row in rows]])


def test_graded_duplicate_of_a_lesion_test_photograph_trains_nothing():
    resolved = resolve([("idrid-lesions", Split.TEST, 0, {"masks": {}}), ("idrid", Split.TRAIN, 0, {})])
    assert [(s.source, s.split) for s in resolved] == [("idrid-lesions", Split.TEST)]


def test_graded_duplicate_of_a_lesion_training_photograph_is_never_held_out():
    rows = [("idrid", split, 0, {}) for split in (Split.VALIDATION, Split.TEST)]
    resolved = resolve([("idrid-lesions", Split.TRAIN, 0, {"masks": {}}), *rows])
    assert [(s.source, s.split) for s in resolved] == [("idrid-lesions", Split.TRAIN)]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["odir", "paraguay", "ddr"]),
            st.sampled_from(Split),
            st.integers(0, 7),
            st.fixed_dictionaries({"patient": st.sampled_from([None, "1", "2", "3"])}),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_no_picture_or_patient_is_in_two_splits_and_none_enters_or_leaves_the_test(rows):
    splits = {}
    for sample in resolve(rows):
        _, proposed, picture, _ = rows[int(sample.path.stem)]
        assert (sample.split is Split.TEST) == (proposed is Split.TEST)
        for key in (picture, (sample.source, sample.patient or sample.name)):
            assert splits.setdefault(key, sample.split) is sample.split
