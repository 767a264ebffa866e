"""Show the performance of each referral threshold on a camera's graded eyes, and adopt one."""

from collections.abc import Callable

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from redlesion.domain.grades import Grade
from redlesion.grading.calibration import THRESHOLDS, Calibration, CameraSample, GradedEye
from redlesion.metrics.proportions import Proportion
from redlesion.services.cameras import registry, samples, thresholds
from redlesion.services.cameras.thresholds import SENSITIVITY_TARGET_RANGE, CalibrationTargets
from redlesion.storage.accounts import Role
from redlesion.web.components import charts
from redlesion.web.components.context import (
    finish_action,
    get_query_id,
    get_request_context,
    go_to_page,
    load_or_compute,
    show_errors_inline,
)
from redlesion.web.formatting import escape_markdown, format_grade
from redlesion.web.tradeoffs import curves, gallery, workload
from redlesion.web.tradeoffs.gallery import Tile

_MAX_VISIT_LINKS = 10


def show_signed_readings(controls: DeltaGenerator) -> None:
    actor = get_request_context().actor
    cameras = {
        camera.id: camera for camera, _ in load_or_compute("cameras", lambda: registry.list_cameras(actor))
    }
    if unknown := load_or_compute("without camera", lambda: samples.describe_unmatched_photographs(actor)):
        st.warning(unknown)
    if not cameras:
        st.info("No camera is known yet. Upload photographs, and sign their grades.")
        return
    requested_id = get_query_id("camera")
    chosen = controls.selectbox(
        "Camera",
        cameras,
        index=list(cameras).index(requested_id) if requested_id in cameras else 0,
        format_func=lambda camera_id: cameras[camera_id].title,
    )
    with st.spinner("Going through the signed readings…"):
        sample, left_out = load_or_compute(
            ("sample", chosen), lambda: samples.build_sample(actor, cameras[chosen])
        )
    if left_out:
        st.caption(" ".join(f"Photographs left out because {why}: {n:,}." for why, n in left_out.items()))
    if sample.eyes:
        show_threshold(controls, sample, _build_stored_tile)
    else:
        st.info("None of this camera's visits can be measured yet. Sign some, or measure a labelled folder.")


def show_threshold(
    controls: DeltaGenerator, sample: CameraSample, build_tile: Callable[[GradedEye], Tile]
) -> None:
    key = f"threshold {sample.source} {sample.camera!r} {sample.camera_id}"
    calibration = load_or_compute(
        key, lambda: thresholds.build_calibration(get_request_context().actor, sample)
    )
    with controls:
        value = _show_controls(calibration, key)
    performance = calibration.get_performance(value)
    with st.card("Referral for retinopathy", caption=escape_markdown(calibration.sample_description)):
        if calibration.proposal is None:
            st.info(f"No threshold is proposed. {calibration.no_proposal_reason}")
        if value != calibration.current_threshold:
            if refusal := calibration.get_refusal_reason(value):
                st.warning(f"{value:.2f} cannot be adopted. {refusal}")
            _show_comparison(calibration, value)
        left, right = st.columns([1, 3])
        with left:
            _show_proportion("Sensitivity", performance.sensitivity)
            _show_proportion("Specificity", performance.specificity)
            _show_proportion("Severe eyes cleared", performance.severe_cleared)
        with right:
            description = "Sensitivity and specificity against the referral threshold"
            charts.show_chart(curves.plot_threshold_sweep(calibration, value), description, height=330)
    workload.show_eye_workload(sample.eyes, value)
    by_score = sorted((eye for eye in sample.eyes if eye.grade is not None), key=lambda eye: eye.score)
    groups = {
        "Wrongly cleared": [eye for eye in by_score if eye.referable and eye.score < value],
        "Wrongly referred": [eye for eye in reversed(by_score) if not eye.referable and eye.score >= value],
    }
    gallery.show_gallery("The misses", groups, build_tile, None)


def format_caption(eye: GradedEye) -> str:
    held = " Referred all the same, for another reason." if eye.held and eye.referable else ""
    return f"Graded: {format_grade(Grade(eye.grade or 0), signed=True)}. Score {eye.score:.2f}.{held}"


def show_aims_form() -> None:
    context = get_request_context()
    saved, is_locked = thresholds.get_targets(context.actor), not context.has_role(Role.ADMINISTRATOR)
    with st.expander("The clinic's aims"), st.form("aims", border=False):
        target = st.number_input(
            "Sensitivity, at least",
            *SENSITIVITY_TARGET_RANGE,
            saved.sensitivity_target,
            0.01,
            help="What the lower end of its 95% interval must reach before a threshold can be adopted.",
            disabled=is_locked,
        )
        minutes = st.number_input(
            "Minutes to read a visit",
            0.5,
            60.0,
            float(saved.minutes_a_visit),
            0.5,
            "%.1f",
            disabled=is_locked,
        )
        if st.form_submit_button("Save the aims", disabled=is_locked):
            with show_errors_inline():
                thresholds.set_targets(context.actor, CalibrationTargets(round(target, 2), minutes))
                finish_action("The aims are saved.")


def _show_controls(calibration: Calibration, key: str) -> float:
    context = get_request_context()
    camera = thresholds.get_sample_camera(context.actor, calibration.sample)
    adopted = camera and thresholds.get_active_adoption(context.actor, camera.id)
    in_force = calibration.current_threshold
    start = calibration.proposal or in_force
    value = round(st.slider("Referral threshold", THRESHOLDS[0], THRESHOLDS[-1], start, 0.01, key=key), 2)
    proposed = f"Proposed: {calibration.proposal:.2f}. " if calibration.proposal else ""
    st.caption(f"{proposed}In force: {in_force:.2f}" + ("." if adopted else ", the model's own."))

    administrator = context.has_role(Role.ADMINISTRATOR)
    is_disabled = not administrator or value == in_force or calibration.get_refusal_reason(value) is not None
    # The label is part of the button's identity, so a click adopts only the value that was on it.
    if st.button(f"Adopt {value:.2f}", type="primary", disabled=is_disabled, width="stretch"):
        with show_errors_inline():
            thresholds.adopt_threshold(context.actor, calibration.sample, value)
            finish_action(f"{value:.2f} now grades this camera's new photographs and unsigned visits.")
    if adopted:
        show_undo_button(adopted)
    if not administrator:
        st.caption("An administrator adopts a threshold.")
    return value


def _show_comparison(calibration: Calibration, value: float) -> None:
    """Show `value` beside the threshold in force, with the unsigned visits that it would change."""
    label = "Proposed" if value == calibration.proposal else "Chosen"
    performances = {
        f"{name}: {threshold:.2f}": calibration.get_performance(threshold)
        for name, threshold in (("In force", calibration.current_threshold), (label, value))
    }
    st.table(
        {
            heading: {
                "Sensitivity": str(performance.sensitivity),
                "Specificity": str(performance.specificity),
                "Severe eyes cleared": str(performance.severe_cleared),
            }
            for heading, performance in performances.items()
        }
    )
    actor, sample = get_request_context().actor, calibration.sample
    change = load_or_compute(
        ("change", sample.camera, sample.camera_id, value),
        lambda: thresholds.preview_threshold(actor, sample, value),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"Unsigned visits at {value:.2f}: {change}.", width="content")
        for visit_id in change.visible_ids[:_MAX_VISIT_LINKS]:
            if st.button(f"Visit {visit_id}", type="tertiary"):
                go_to_page("case", visit=visit_id)


def show_undo_button(adopted: thresholds.Adoption) -> None:
    context = get_request_context()
    is_disabled = not context.has_role(Role.ADMINISTRATOR)
    if st.button(
        f"Undo {adopted.value:.2f}", key=f"undo {adopted.id}", disabled=is_disabled, width="stretch"
    ):
        with show_errors_inline():
            thresholds.undo_adoption(context.actor, adopted.id)
            finish_action(f"{adopted.value:.2f} is undone. Unsigned visits follow.")


def _show_proportion(label: str, proportion: Proportion) -> None:
    if proportion.n:
        st.metric(
            label, f"{proportion.count:,} of {proportion.n:,}", delta_description=proportion.percentages
        )
    else:
        st.metric(label, "No such eyes")


def _build_stored_tile(eye: GradedEye) -> Tile:
    photo, data = samples.open_photograph(get_request_context().actor, int(eye.photograph))
    return Tile(gallery.render_photograph(data, photo.analysis), format_caption(eye), photo.visit_id)
