import json
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.drafts import MarkEdits
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS, Candidates, Lesion, Settings
from redlesion.domain.scene import Point
from redlesion.web import serialization
from tests.filler import create_analysis

LESIONS = [
    Lesion(KINDS[n % 4], 0.9 - n / 20, 100.5 + 30 * n, 90.5, (90 + 30 * n, 80, 125 + 30 * n, 101), 300)
    for n in range(8)
]
ANALYSIS = replace(create_analysis(Grade.MODERATE, Eye.LEFT), candidates=Candidates.from_lesions(LESIONS))
kinds, places = st.sampled_from(KINDS), st.floats(0, 1400)


@given(
    st.dictionaries(st.sampled_from(LESIONS), st.none() | kinds),
    st.lists(st.tuples(kinds, places, places, st.floats(1, 200)), max_size=4),
    st.floats(0, 1),
    st.none() | st.builds(Point, places, places),
)
def test_edits_round_trip_through_json(changes, drawn, theta, fovea):
    draft = MarkEdits(Settings().replace(theta=theta, nms=0.3), fovea=fovea)
    for lesion, kind in changes.items():
        draft = draft.retype_mark(lesion, kind) if kind else draft.reject_marks(lesion)
    for mark in drawn:
        draft = draft.add_mark(ANALYSIS, *mark)
    state = json.loads(json.dumps(serialization.serialize_edits(draft, ANALYSIS)))
    back = serialization.deserialize_edits(state, ANALYSIS, draft.added)
    assert (replace(back, added=()), set(back.added)) == (replace(draft, added=()), set(draft.added))


def test_nms_stops_include_stored_setting():
    assert serialization.compute_nms_stops(Settings().replace(nms=0.25))[2:5] == [0.2, 0.25, 0.3]
