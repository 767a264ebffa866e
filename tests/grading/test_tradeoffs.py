from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.lesions import KINDS, Settings
from redlesion.grading.tradeoffs import move_nms, move_thetas

hundredths = st.integers(0, 100).map(lambda value: value / 100)
anchors = st.fixed_dictionaries(dict.fromkeys(KINDS, hundredths)).map(Settings)


@given(anchors, hundredths, hundredths)
def test_lowering_theta_never_raises_any_kind(anchor, first, second):
    lower, higher = (move_thetas(anchor, theta) for theta in sorted((first, second)))
    assert all(lower.theta[kind] <= higher.theta[kind] for kind in KINDS)
    assert lower.theta[KINDS[0]] == min(first, second)


@given(anchors)
def test_anchor_value_gives_the_anchor(anchor):
    assert move_thetas(anchor, anchor.theta[KINDS[0]]) == move_nms(anchor, anchor.nms_small) == anchor


def test_all_thresholds_reach_the_ends_together():
    anchor = Settings(dict(zip(KINDS, (0.45, 0.6, 0.6, 0.55), strict=True)), 0.1, 0.3)
    for end in (0, 1):
        assert move_nms(move_thetas(anchor, end), end) == anchor.replace(theta=end, nms=end)
