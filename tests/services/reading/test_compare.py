from dataclasses import replace

import cv2
import numpy as np
import pytest

from redlesion.domain.drafts import Draft, MarkEdits
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import Candidates, LesionKind
from redlesion.imaging import simulate
from redlesion.services.reading import review
from redlesion.services.reading.compare import (
    AlignmentError,
    compare_photographs,
    find_subthreshold_candidates,
    find_uncounted_evidence,
)
from tests.filler import create_analysis
from tests.imaging.encoders import encode_jpeg
from tests.stores import add_analysed_photograph

NONE = Candidates.from_lesions()


@pytest.fixture(scope="module")
def earlier():
    return simulate.photograph(1, microaneurysms=10, haemorrhages=5, soft_exudates=2)


@pytest.fixture(scope="module")
def later():
    return simulate.photograph(1, microaneurysms=14, haemorrhages=8, visit=1)


def test_new_vanished_and_persisting_across_two_cameras(earlier, later):
    smaller = encode_jpeg(cv2.resize(earlier.pixels, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA))
    old = Candidates.from_lesions(earlier.lesions)
    old = Candidates(old.kinds, old.scores, old.points * 0.6, (old.boxes * 0.6).astype(int), old.areas)
    change = compare_photographs(smaller, old, later.jpeg(), Candidates.from_lesions(later.lesions))
    assert list(change.new) == list(Candidates.from_lesions(later.lesions[10:14] + later.lesions[19:]))
    assert [lesion.kind for lesion in change.vanished] == [LesionKind.SOFT_EXUDATE] * 2
    assert (len(change.persisting), len(change.not_compared)) == (15, 0)
    moved = cv2.transform(old.points[None, :10], change.matrix)[0]
    np.testing.assert_allclose(moved, Candidates.from_lesions(later.lesions[:10]).points, atol=3)


def test_a_score_that_only_crossed_theta_is_no_change(earlier, later):
    old, new = Candidates.from_lesions(earlier.lesions[:10]), Candidates.from_lesions(later.lesions[:10])
    change = compare_photographs(
        earlier.jpeg(), old[:6], later.jpeg(), new[4:], earlier_faint=old, later_faint=new
    )
    assert (len(change.new), len(change.vanished), len(change.persisting)) == (0, 0, 10)


def test_a_lesion_outside_the_later_photograph_has_not_vanished(earlier, later):
    old = Candidates.from_lesions(earlier.lesions)
    change = compare_photographs(earlier.jpeg(), old, encode_jpeg(later.pixels[:900]), NONE)
    assert len(change.not_compared) and (change.not_compared.points[:, 1] > 840).all()
    assert len(change.vanished) + len(change.not_compared) == len(old)
    assert (change.vanished.points[:, 1] < 900).all()


def test_a_lesion_in_the_later_photograph_s_shadow_has_not_vanished(earlier, later):
    old = Candidates.from_lesions(earlier.lesions)
    light = np.interp(np.arange(len(later.pixels)), (750, 900), (1, 0.35))[:, None, None]
    change = compare_photographs(
        earlier.jpeg(), old, encode_jpeg((later.pixels * light).astype(np.uint8)), NONE
    )
    assert (change.not_compared.points[:, 1] > 900).any()
    assert (change.vanished.points[:, 1] < 900).all() and len(change.vanished) > 5


def test_rejected_marks_do_not_persist_through_subthreshold_candidates(earlier):
    marked = [replace(lesion, score=0.9) for lesion in earlier.lesions[:9]]
    under_theta = replace(earlier.lesions[9], score=0.4)
    suppressed = [replace(lesion, score=0.45, x=lesion.x + 2) for lesion in marked]
    candidates = Candidates.from_lesions([*marked, *suppressed, under_theta])
    analysis = replace(create_analysis(Grade.MILD, Eye.LEFT), candidates=candidates, lesions=candidates[:9])
    kept, unchanged = candidates[:2], candidates[[*range(9), 18]]
    change = compare_photographs(
        earlier.jpeg(),
        unchanged,
        earlier.jpeg(),
        kept,
        later_faint=find_subthreshold_candidates(analysis, kept),
    )
    assert (len(change.persisting), len(change.vanished) + len(change.not_compared)) == (3, 7)
    assert not find_subthreshold_candidates(analysis, NONE)
    assert not find_subthreshold_candidates(analysis, kept, analysis.settings.replace(theta=0.35))


def test_doubtful_mark_is_evidence_unless_a_reader_rejected_it(admin, earlier):
    marks = Candidates.from_lesions(replace(lesion, score=0.6) for lesion in earlier.lesions[:10])
    analysis = create_analysis(Grade.NONE, Eye.LEFT)
    assessment = replace(analysis.assessment, confident=dict.fromkeys(LesionKind, 0.7))
    analysis = replace(analysis, assessment=assessment, candidates=marks, lesions=marks)
    visit = add_analysed_photograph(admin, analysis=analysis)
    (photo,) = visit.photographs
    assert (len(photo.lesions), len(find_uncounted_evidence(photo))) == (0, 10)

    edits = MarkEdits().reject_marks(*marks[:2]).add_mark(analysis, LesionKind.MICROANEURYSM, 400, 400)
    (signed,) = review.sign_visit(admin, visit, Draft({photo.id: edits})).photographs
    evidence = find_uncounted_evidence(signed)
    added = compare_photographs(earlier.jpeg(), NONE, earlier.jpeg(), signed.lesions)
    assert (len(added.new) + len(added.not_compared), len(evidence)) == (1, 8)
    later = compare_photographs(earlier.jpeg(), NONE, earlier.jpeg(), marks, earlier_faint=evidence)
    assert (len(later.persisting), len(later.new) + len(later.not_compared)) == (8, 2)


@pytest.mark.parametrize(
    "other",
    [
        lambda pixels: simulate.photograph(2).jpeg(),
        lambda pixels: simulate.photograph(1, eye=Eye.RIGHT).jpeg(),
        lambda pixels: encode_jpeg(cv2.blur(pixels, (151, 151))),
        lambda pixels: encode_jpeg(pixels * 0),
        lambda pixels: b"",
    ],
    ids=["another patient", "the fellow eye", "no detail", "black", "empty"],
)
def test_unalignable_photographs_raise(other, earlier):
    with pytest.raises(AlignmentError, match="cannot be aligned"):
        compare_photographs(earlier.jpeg(), NONE, other(earlier.pixels), NONE)


def test_real_fields_of_one_eye_align_and_those_of_two_do_not(data):
    first, second, fellow = (
        (data / "deepdrid-512" / "images" / f"1_{name}.jpg").read_bytes() for name in ("l1", "l2", "r1")
    )
    assert np.linalg.det(compare_photographs(first, NONE, second, NONE).matrix[:, :2]) == pytest.approx(
        1, abs=0.15
    )
    with pytest.raises(AlignmentError):
        compare_photographs(first, NONE, fellow, NONE)
