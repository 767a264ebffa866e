"""Applies a reader's edits to a photograph's stored marks. No network runs, so it takes milliseconds."""

from redlesion.domain import marks
from redlesion.domain.analysis import Analysis
from redlesion.domain.drafts import MarkEdits, MarkPreview
from redlesion.domain.lesions import Candidates, Settings
from redlesion.domain.marks import MarkStatus
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.verdicts import UNGRADABLE_VERDICT
from redlesion.grading.assess import reassess
from redlesion.grading.selection import select


def compute_preview(photo: VisitPhotograph, edits: MarkEdits) -> MarkPreview:
    """Return the marks of `photo` after `edits`, with their statuses and the resulting assessment."""
    if (analysis := photo.analysis) is None or (scene := analysis.scene) is None:
        return MarkPreview(Candidates.from_lesions(), [], None, None, UNGRADABLE_VERDICT)
    lesions, assessment = select_machine_marks(analysis, edits.settings), analysis.assessment
    if edits.rejected or edits.added:
        retained = [lesion for lesion in lesions if lesion not in edits.rejected]
        if edits.added or len(retained) < len(lesions):
            lesions = Candidates.from_lesions([*edits.added, *retained])
    scene = edits.apply_fovea(scene)
    if assessment is None:
        return MarkPreview(lesions, [MarkStatus.COUNTED] * len(lesions), scene, None, None)
    if lesions is not analysis.lesions or scene != analysis.scene:
        assessment = reassess(analysis, lesions, scene)
    statuses = marks.get_mark_statuses(lesions, scene, assessment.confident)
    if photo.read:  # a signed mark keeps its status under a newer model's thresholds
        counted, doubtful = set(photo.read.lesions), set(photo.read.doubtful)
        for index, lesion in enumerate(lesions):
            if lesion in counted:
                statuses[index] = MarkStatus.COUNTED
            elif lesion in doubtful and statuses[index] is MarkStatus.COUNTED:
                statuses[index] = MarkStatus.DOUBTFUL
    return MarkPreview(lesions, statuses, scene, assessment, assessment.verdict)


def select_machine_marks(analysis: Analysis, settings: Settings | None) -> Candidates:
    """Return the candidates of `analysis` that `settings` select; for None, its stored marks."""
    if analysis.scene is None or settings is None or settings == analysis.settings:
        return analysis.lesions
    return select(analysis.candidates, settings, analysis.scene.field_diameter)
