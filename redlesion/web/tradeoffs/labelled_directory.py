"""Evaluate the clinic's labelled directory, and show its errors."""

from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from redlesion.domain.grades import Grade
from redlesion.domain.lesions import LesionKind, Settings
from redlesion.domain.rules import is_referable
from redlesion.grading.calibration import GradedEye
from redlesion.grading.measured import Box, MeasuredDirectory
from redlesion.grading.tradeoffs import Tradeoffs
from redlesion.inference.cards import get_model_name
from redlesion.services.access import Actor
from redlesion.services.cameras import measurements, thresholds
from redlesion.storage.accounts import Role
from redlesion.storage.errors import NotFoundError, RecordsError
from redlesion.web.background import BackgroundTask, ProgressCallback
from redlesion.web.components import forms
from redlesion.web.components.context import get_page_cache, get_request_context, load_or_compute
from redlesion.web.formatting import escape_markdown, format_grade
from redlesion.web.server.site import get_site
from redlesion.web.tradeoffs import gallery, marks, sliders, threshold
from redlesion.web.tradeoffs.gallery import Tile

_THRESHOLD, _MARKS = "Threshold", "θ and NMS"


def show_directory_results(controls: DeltaGenerator) -> None:
    if not get_site().clinic:  # every visitor to the demo is an administrator
        st.info("The demo opens no folder. Start the dashboard with `redlesion serve` to measure one.")
        return
    if _has_account_role(Role.ADMINISTRATOR):
        _show_measure_form()
    actor = get_request_context().actor
    if not _has_account_role(Role.GRADER) or not (
        result := load_or_compute("folder", lambda: measurements.get_latest_measurement(actor))
    ):
        st.info(
            "Nothing has been measured yet. An administrator names a folder that holds `images/NAME.jpg`, "
            "with `masks/MA/NAME_MA.png` (likewise HE, EX and SE), or `labels.csv` with `file` and `grade`, "
            "or both. Signed corrections, downloaded as masks from Overview, make such a folder."
        )
        return
    tables, measured = result
    st.caption(escape_markdown(tables.title))
    if measured is None or measured.model != get_model_name():
        st.warning("This was measured with an earlier model. Measure the folder again.")
    if measured and measured.skipped:
        st.warning(f"Files left out of every figure here: {len(measured.skipped):,}.")
        with st.expander("Which, and why"):
            listed = load_or_compute("skipped", measured.list_skipped_files)
            st.text("\n".join(f"{name}: {reason}" for name, reason in listed))

    views = [_THRESHOLD, _MARKS] if measured and measured.samples else [_MARKS]
    view = controls.segmented_control("Vary", views, default=views[0], required=True)
    if measured and view == _THRESHOLD:
        _show_camera_threshold(controls, measured)
        return
    with controls:
        settings = sliders.show_sliders()
    marks.show_results(tables, settings)
    if measured and measured.graded:
        _show_referral_errors(measured, tables, settings)
    if measured and tables.kinds:
        _show_lesion_errors(measured, tables.kinds, settings)


def measure_directory(actor: Actor, directory: Path, progress: ProgressCallback) -> None:
    from redlesion.engine import get_shared_engine
    from redlesion.evaluation.labelled_directory import evaluate_directory

    try:
        result = evaluate_directory(
            get_shared_engine(),
            directory,
            lambda done, total: progress(done / total, f"{done} of {total} photographs"),
        )
    except (ValueError, OSError) as error:
        raise RecordsError(str(error)) from error
    progress(1, "Trying every setting…")
    measurements.save_measurement(actor, *result.build_measurement())


def _has_account_role(role: Role) -> bool:
    """Check the account's real role: the demo workspace grants every role, but no access to files."""
    actor = get_request_context().session.actor
    return actor is not None and actor.get_role().includes(role)


def _show_measure_form() -> None:
    workspace, actor = get_request_context().workspace, get_request_context().actor
    task = workspace.measurement_task
    if task and task.running:
        forms.show_task_progress(task)
        st.stop()
    if get_page_cache().setdefault("task", task) is not task:  # it finished after the page was cached
        st.session_state.memory = {"task": task}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        text = st.text_input("A labelled folder on the server", live=True).strip().strip('"')
        if st.button("Measure", disabled=not text):
            directory = Path(text).expanduser()
            workspace.measurement_task = BackgroundTask(
                lambda report: measure_directory(actor, directory, report), RecordsError
            )
            st.rerun()
    if task and task.error:
        st.error(escape_markdown(task.error))


def _show_camera_threshold(controls: DeltaGenerator, measured: MeasuredDirectory) -> None:
    actor = get_request_context().actor
    known = ((thresholds.get_sample_camera(actor, each), each.camera) for each in measured.samples)
    titles = load_or_compute(
        "titles", lambda: [camera.title if camera else str(own) for camera, own in known]
    )
    sample = measured.samples[
        controls.selectbox("Camera", range(len(titles)), format_func=titles.__getitem__)
    ]

    def build_tile(eye: GradedEye) -> Tile:
        return _build_photograph_tile(measured, str(eye.photograph), None, threshold.format_caption(eye))

    threshold.show_threshold(controls, sample, build_tile)


def _show_referral_errors(measured: MeasuredDirectory, tables: Tradeoffs, settings: Settings) -> None:
    rows = list(zip(measured.graded, tables.grades.tolist(), tables.get_referrals(settings), strict=True))
    groups = {
        "Wrongly cleared": [
            (key, grade) for key, grade, referred in rows if is_referable(grade) and not referred
        ],
        "Wrongly referred": [
            (key, grade) for key, grade, referred in rows if referred and not is_referable(grade)
        ],
    }

    def build_tile(row: tuple[str, int]) -> Tile:
        return _build_photograph_tile(
            measured,
            row[0],
            tables.snap_to_grid(settings),
            f"Graded: {format_grade(Grade(row[1]), signed=True)}.",
        )

    gallery.show_gallery("The misses", groups, build_tile, tables.snap_to_grid(settings))


def _show_lesion_errors(measured: MeasuredDirectory, kinds: list[LesionKind], settings: Settings) -> None:
    files = load_or_compute("masked", lambda: measurements.get_masked_files(get_request_context().actor))
    kind = st.selectbox(
        "This point on the FROC curve of", kinds, format_func=lambda k: f"{k.label}s", width=300
    )
    errors = {key: file.find_errors(kind, settings) for key, file in files.items()}
    false_positives = sorted(
        ((key, mark) for key, (_, marked) in errors.items() for mark in marked),
        key=lambda row: -row[1].score,
    )
    groups: dict[str, list[tuple[str, Box, str]]] = {
        "Missed lesions": [(key, box, "") for key, (boxes, _) in errors.items() for box in boxes],
        "False marks": [(key, mark.box, f"Score {mark.score:.2f}.") for key, mark in false_positives],
    }

    def build_tile(row: tuple[str, Box, str]) -> Tile:
        name, data = _read_file(measured, row[0])
        return Tile(gallery.render_crop(data, row[1]), f"{name}. {row[2]}")

    gallery.show_gallery("The lesions", groups, build_tile, None)


def _build_photograph_tile(
    measured: MeasuredDirectory, key: str, settings: Settings | None, caption: str
) -> Tile:
    """If `settings` is None, draw the marks at the operating point."""
    name, data = _read_file(measured, key)
    file = measurements.get_files(get_request_context().actor, [key]).get(key)
    analysis = file.apply_settings(settings or file.analysis.settings) if file else None
    return Tile(gallery.render_photograph(data, analysis), f"{name}. {caption}")


def _read_file(measured: MeasuredDirectory, key: str) -> tuple[str, bytes]:
    try:
        path = load_or_compute("paths", measured.find_paths)[key]
        return path.name, path.read_bytes()
    except (KeyError, OSError):
        raise NotFoundError(f"This photograph is no longer in {measured.folder}.") from None
