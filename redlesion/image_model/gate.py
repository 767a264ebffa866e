"""Apply the image network's operating point: is it a retina, can it be judged, and does it look healthy."""

from dataclasses import dataclass

from redlesion.domain.scene import NetworkEvidence, Quality, Scene
from redlesion.image_model.outputs import Fault, View
from redlesion.image_model.predictions import ImagePredictions
from redlesion.imaging.photograph import UnreadableError

_VIEW_MESSAGES = {
    View.WIDE: "this is an ultra-wide or infant view, which cannot be graded (take a usual 45° field)",
    View.NARROW: "the field is too narrow (retake it with the disc and macula in view)",
    View.STITCHED: "this is several fields stitched together (export each one as it was taken)",
    View.PROCESSED: "the picture has been processed, enhanced or drawn on (export it as it was taken)",
}
_REJECTION_MESSAGES = {
    View.NO_RETINA: "the picture is not a colour fundus photograph",
    View.SWAPPED: "the red and blue channels seem to be swapped; export the photograph again",
    View.MONOCHROME: "the picture is greyscale, red-free or an angiogram; a colour photograph is needed",
}
_FAULT_MESSAGES = {
    Fault.DARK: "the photograph is too dark (retake it with more flash or a wider pupil)",
    Fault.BLURRED: "the photograph is blurred (focus again and retake it)",
    Fault.HAZY: "the photograph is hazy or badly blurred (clean the lens, focus and retake it)",
    Fault.SHADOWED: "much of the field is in shadow or glare (centre the pupil and retake it)",
}
_UNKNOWN_VIEW = "this is not a view of a retina that the models know (look at it, and retake it if need be)"
_CUT_OFF = "the field is cut off (retake it with the disc and macula in view)"
_TRUNCATED = "part of the picture is missing (copy it from the camera again)"

_MIN_FIELD_WIDTH = 450  # pixels; lesions do not show in less
_MIN_COVERAGE = 0.53  # fraction of the full circle
_CROPPED_COVERAGE = 0.7  # a rectangle cut from a field covers at most 0.64
_MIN_ORDINARY_PROBABILITY = 0.5
_MIN_AGREEMENT_PROBABILITY = 0.1  # from the image network, for the view that the landmark network sees
_MAX_GREY_FRACTION = 0.25  # an OCT printout is grey around its false colours; no disease is exactly grey
# A few percent of most sources' photographs fall below the next two, and more of a dark camera's.
_MIN_VESSEL_DEPTH = 1.1  # grey levels
_MIN_SHARPNESS = 0.175
_FEATURELESS_VESSEL_DEPTH = 0.45  # below any ordinary validation photograph's
_DARK_BRIGHTNESS = 40  # below it, shallow vessels are put down to darkness, and above it to haze


@dataclass(frozen=True)
class ImageThresholds:
    """The image network's operating point, in logits.

    Attributes:
        unclearable: Above it, the photograph is too poor to clear an eye. Disease may still show.
        other_disease_when_poor: Replaces `other_disease` in a photograph with a fault of light or focus.
    """

    unclearable: float
    other_disease: float
    other_disease_when_poor: float
    emergency: float
    laser_scars: float


def build_scene(predictions: ImagePredictions, thresholds: ImageThresholds) -> Scene:
    """Return the scene, with the image network's evidence only.

    Raises:
        UnreadableError: The picture is not a colour photograph of a retina.
    """
    _check_subject(predictions)
    quality = _judge_quality(predictions, thresholds)
    if _get_view(predictions) is not View.ORDINARY or predictions.is_truncated:
        # The network has not learned landmarks or disease in such pictures.
        evidence = NetworkEvidence(image_grade_logits=predictions.grade_logits)
        return Scene(predictions.field_diameter, None, None, None, quality, evidence)
    is_emergency = predictions.emergency > thresholds.emergency
    is_abnormal = is_emergency or _has_other_disease(predictions, thresholds, is_poor=quality.is_degraded)
    evidence = NetworkEvidence(
        image_grade_logits=predictions.grade_logits,
        other_disease=predictions.disease_regions if is_abnormal else (),
        emergency=is_emergency,
        laser_scars=predictions.laser_scars > thresholds.laser_scars,
    )
    return Scene(
        predictions.field_diameter, predictions.disc, predictions.fovea, predictions.eye, quality, evidence
    )


def _has_other_disease(predictions: ImagePredictions, thresholds: ImageThresholds, *, is_poor: bool) -> bool:
    if predictions.visibility.vessel_depth < _FEATURELESS_VESSEL_DEPTH:
        return False  # the network would be judging noise
    threshold = thresholds.other_disease_when_poor if is_poor else thresholds.other_disease
    # A retina that only one of the two networks recognises as such is grossly abnormal.
    return predictions.other_disease > threshold or predictions.subject is View.NO_RETINA


def _find_fault(predictions: ImagePredictions, thresholds: ImageThresholds) -> Fault | None:
    visibility = predictions.visibility
    if visibility.vessel_depth < _MIN_VESSEL_DEPTH:
        return Fault.DARK if visibility.brightness < _DARK_BRIGHTNESS else Fault.HAZY
    if visibility.sharpness < _MIN_SHARPNESS:
        return Fault.BLURRED
    return predictions.fault if predictions.poor > thresholds.unclearable else None


def _get_view(predictions: ImagePredictions) -> View:
    views = predictions.views
    if views[View.ORDINARY] >= _MIN_ORDINARY_PROBABILITY:
        return View.ORDINARY
    return max((view for view in View if view is not View.ORDINARY), key=views.__getitem__)


def _check_subject(predictions: ImagePredictions) -> None:
    """A very sick retina can look like none to either network, so the other, or its colours, must agree."""
    view, subject = _get_view(predictions), predictions.subject
    if predictions.brightness < 2 and predictions.saturation < 0.3:
        raise UnreadableError("the picture is black")
    is_supported = view is not View.ORDINARY and predictions.views[subject] > _MIN_AGREEMENT_PROBABILITY
    is_doubted = is_supported or predictions.grey_fraction > _MAX_GREY_FRACTION
    if (view is View.NO_RETINA and subject is not View.ORDINARY) or (
        subject is View.NO_RETINA and is_doubted
    ):
        raise UnreadableError(_REJECTION_MESSAGES[View.NO_RETINA])
    if predictions.saturation < 0.02:
        raise UnreadableError(_REJECTION_MESSAGES[View.MONOCHROME])
    # A dense cataract can be grey or blue, and so can a processed picture.
    is_explained = (view is View.PROCESSED and not is_supported) or (
        view is not subject and predictions.is_probably_poor
    )
    if subject in (View.SWAPPED, View.MONOCHROME) and not is_explained:
        raise UnreadableError(_REJECTION_MESSAGES[subject])


def _judge_quality(predictions: ImagePredictions, thresholds: ImageThresholds) -> Quality:
    fault = _find_fault(predictions, thresholds)
    doubts: tuple[str, ...] = (_FAULT_MESSAGES[fault],) if fault else ()
    if predictions.coverage < _MIN_COVERAGE:
        doubts += (_CUT_OFF,)
    elif predictions.coverage < _CROPPED_COVERAGE and not (predictions.disc or predictions.fovea):
        doubts += (_VIEW_MESSAGES[View.NARROW],)
    problems: tuple[str, ...] = ()
    if predictions.is_truncated:
        problems = (_TRUNCATED,)
    elif predictions.field_width < _MIN_FIELD_WIDTH:
        width = f"{predictions.field_width:.0f} pixels wide"
        problems = (f"the field is {width}, too small to show lesions (export it at full size)",)
    elif (view := _get_view(predictions)) is not View.ORDINARY:
        problems = (_VIEW_MESSAGES.get(view, _UNKNOWN_VIEW),)
    elif predictions.subject is not View.ORDINARY:
        problems = doubts if fault and predictions.is_probably_poor else (_UNKNOWN_VIEW,)
    return Quality(
        resolution=predictions.resolution, problems=problems, doubts=doubts, is_degraded=bool(fault)
    )
