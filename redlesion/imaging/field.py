"""Find the camera's field of view."""

from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from redlesion.imaging.photograph import Photograph, UnreadableError

_THUMBNAIL_SIDE = 512
_MIN_CIRCULARITY = 0.75  # a field cropped to two thirds of its height has 0.78, a square 0.64
_MIN_PARTIAL_CIRCULARITY = 0.58  # half a field has 0.5
_MIN_LOBE_RADIUS_RATIO = 0.15  # relative to the largest lobe; a camera's notch is below 0.05
_MAX_INSET_DIAMETER_RATIO = 0.4  # relative to the field
_MIN_INSET_RECTANGULARITY = 0.93  # a field cropped to two thirds of its height has 0.92


@dataclass(frozen=True)
class Field:
    """The illuminated region of a photograph, in the original's pixels.

    `outline` is a convex polygon, `(n, 2)` as x, y. `diameter` is that of its minimum enclosing
    circle, so it does not change when the sensor or a crop truncates the field.
    """

    outline: np.ndarray
    diameter: float

    @property
    def width(self) -> float:
        return float(np.ptp(self.outline[:, 0]))


def find_field(photograph: Photograph) -> Field:
    """Segment the largest illuminated region, excluding any page, frame, notch and burnt-in text.

    Returns:
        The field, in the original's pixels even if `photograph` was decoded at reduced size.

    Raises:
        UnreadableError: The image has no field, or has a second retina.
    """
    rows, columns = photograph.pixels.shape[:2]
    scale = min(1.0, _THUMBNAIL_SIDE / max(rows, columns))
    size = (max(1, round(columns * scale)), max(1, round(rows * scale)))
    thumbnail = cv2.medianBlur(cv2.resize(photograph.pixels, size, interpolation=cv2.INTER_LINEAR), 3)
    red, green, blue = cv2.split(thumbnail)
    channel_max, channel_min = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)

    content_mask = ~_find_page_background(channel_max, channel_min)
    if not content_mask.any():
        raise UnreadableError("the picture is blank")
    black_level, upper_quartile, highlight_level = np.percentile(channel_max[content_mask][::7], [2, 75, 98])
    foreground_level = max(upper_quartile, highlight_level / 2)  # a small field leaves most pixels black
    if black_level > min(40, 0.6 * foreground_level):  # the image has no black border
        black_level = 0
    foreground = (
        content_mask & (channel_max > black_level + max(4, 0.07 * (foreground_level - black_level)))
    ).astype(np.uint8)

    foreground = _remove_thin_structures(foreground)
    if foreground.mean() < 0.25 or _compute_circularity(_find_largest_contour(foreground)) < _MIN_CIRCULARITY:
        foreground = _include_dim_regions(foreground, np.where(content_mask, channel_max, 0) - black_level)
        if _compute_circularity(_find_largest_contour(foreground)) < _MIN_CIRCULARITY:
            foreground = _remove_flat_frame(thumbnail, foreground)
    hull: np.ndarray = cv2.convexHull(_remove_notch(_find_single_field_contour(thumbnail, foreground)))[:, 0]

    centre = (hull.min(axis=0) + hull.max(axis=0)) / 2
    hull += 0.5 + 0.5 * np.sign(hull - centre)  # from pixel indices to their outer edges
    hull *= (photograph.width / size[0], photograph.height / size[1])
    return Field(hull, 2 * cv2.minEnclosingCircle(hull)[1])


def _find_page_background(channel_max: np.ndarray, channel_min: np.ndarray) -> np.ndarray:
    """Return the mask of bright, unsaturated regions connected to the image's border."""
    pale = ((channel_min > 200) & (channel_max - channel_min < 16)).astype(np.uint8)
    padded = cv2.copyMakeBorder(pale, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    cv2.floodFill(padded, None, (0, 0), 2)
    return padded[1:-1, 1:-1] == 2


def _remove_thin_structures(mask: np.ndarray) -> np.ndarray:
    """Apply a morphological opening, which removes text."""
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))


def _compute_circularity(contour: np.ndarray) -> float:
    """Return the area of the convex hull of `contour` divided by that of its enclosing circle."""
    hull = cv2.convexHull(contour)
    return cv2.contourArea(hull) / (np.pi * cv2.minEnclosingCircle(hull)[1] ** 2)


def _compute_sharp_edge_fraction(thumbnail: np.ndarray, outline: np.ndarray) -> float:
    """Return the fraction of `outline` on a strong gradient: high for an aperture, low for a shadow."""
    line = cv2.polylines(np.zeros(thumbnail.shape[:2], np.uint8), [outline.astype(np.int32)], True, 1)
    gradient = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))[line > 0]
    return float(np.mean(gradient.max(axis=1) >= 12))


def _include_dim_regions(foreground: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    """Lower the threshold if that gives a larger, circular field. `intensity` is 0 at the black level."""
    for level in (2, 0):
        dim = _remove_thin_structures((intensity > level).astype(np.uint8))
        if (
            cv2.countNonZero(dim) > 1.2 * cv2.countNonZero(foreground)
            and _compute_circularity(_find_largest_contour(dim)) >= _MIN_CIRCULARITY
        ):
            return dim
    return foreground


def _remove_flat_frame(thumbnail: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """Remove the uniform colours of a film base or a viewer, if a circular, sharp-edged field remains."""
    if sum(_compute_circularity(lobe) >= _MIN_CIRCULARITY for lobe in _find_lobes(thumbnail, foreground)) > 1:
        return foreground  # a dark or hazy second retina is nearly uniform too
    red, _, blue = cv2.split(thumbnail)
    non_retinal = ((red < 48) | (blue > 0.75 * red)).astype(np.uint8)
    inner, min_pixel_count = foreground.copy(), 0.01 * cv2.countNonZero(foreground)
    while True:
        counts = cv2.calcHist([thumbnail], [0, 1, 2], inner & non_retinal, [64] * 3, [0, 256] * 3)
        if counts.max() < min_pixel_count:
            break
        colour = 4 * np.array(np.unravel_index(counts.argmax(), counts.shape)) + 2.0
        flat = np.asarray(cv2.inRange(thumbnail, colour - 7, colour + 7), np.uint8)
        non_retinal &= ~flat
        if (
            _compute_circularity(cv2.findNonZero(flat & inner)) < _MIN_CIRCULARITY
        ):  # a frame is never circular
            inner &= ~flat
    inner = _remove_thin_structures(inner)
    if cv2.countNonZero(inner) < 8 * min_pixel_count:
        return foreground
    with suppress(UnreadableError):  # no region of the minimum area remains
        if (
            _compute_sharp_edge_fraction(thumbnail, _find_largest_contour(inner)) > 0.5
            and _compute_circularity(_find_lobes(thumbnail, inner)[0]) >= _MIN_CIRCULARITY
        ):
            return inner
    return foreground


def _find_single_field_contour(thumbnail: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """Return the only retina's contour. Blood or a shadow may split it into lobes inside one circle."""
    contour = _find_largest_contour(foreground)
    area = cv2.contourArea(contour)
    if area > 0.985 * max(cv2.countNonZero(foreground), cv2.contourArea(cv2.convexHull(contour))):
        return contour
    first, *others = _find_lobes(thumbnail, foreground)
    centre, radius = cv2.minEnclosingCircle(first)
    pieces = [contour]
    for other in others:
        if _is_inset(other, radius):
            continue
        if np.linalg.norm(np.subtract(cv2.minEnclosingCircle(other)[0], centre)) < radius:
            pieces += [first, other]
        elif not _could_be_retina(thumbnail, other):
            continue
        elif any(
            _compute_circularity(lobe) > _MIN_PARTIAL_CIRCULARITY
            and _compute_sharp_edge_fraction(thumbnail, lobe) > 0.3
            for lobe in (first, other)
        ):
            raise UnreadableError("the picture holds two photographs; export each one as its own file")
        elif all(_compute_sharp_edge_fraction(thumbnail, lobe) == 0 for lobe in (first, other)):
            pieces += [first, other]  # no aperture is visible: both are illuminated parts of a dark retina
    return np.concatenate(pieces)


def _is_inset(lobe: np.ndarray, field_radius: float) -> bool:
    """Test whether `lobe` is a small rectangle, as an enlarged detail beside the photograph is."""
    rectangularity = cv2.contourArea(lobe) / max(np.ptp(lobe, axis=0).prod(), 1)
    is_small = cv2.minEnclosingCircle(lobe)[1] < _MAX_INSET_DIAMETER_RATIO * field_radius
    return bool(is_small and rectangularity >= _MIN_INSET_RECTANGULARITY)


def _could_be_retina(thumbnail: np.ndarray, lobe: np.ndarray) -> bool:
    """Test whether `lobe` is circular, or red and not elongated. Printouts have coloured bands too."""
    inside = cv2.fillConvexPoly(np.zeros(thumbnail.shape[:2], np.uint8), lobe.astype(np.int32), 1)
    red, _, blue, _ = cv2.mean(thumbnail, inside)
    return _compute_circularity(lobe) >= (0.4 if red > blue else _MIN_CIRCULARITY)


def _find_lobes(thumbnail: np.ndarray, foreground: np.ndarray) -> list[np.ndarray]:
    """Return the convex hull around each distance-transform peak: the highest, then the coloured ones."""
    padded = cv2.copyMakeBorder(foreground, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    distance_map = cv2.distanceTransform(padded, cv2.DIST_L2, 5)[1:-1, 1:-1]
    peaks: list[tuple] = [np.unravel_index(distance_map.argmax(), distance_map.shape)]
    level = 0.75 * distance_map.max()
    while level > 0.75 * _MIN_LOBE_RADIUS_RATIO * distance_map.max():
        count, labels = cv2.connectedComponents((distance_map > level).astype(np.uint8))
        for label in set(range(1, count)) - {labels[peak] for peak in peaks}:
            core = (labels == label).astype(np.uint8)
            _, radius, _, (x, y) = cv2.minMaxLoc(distance_map, core)
            if radius > level / 0.75 and np.ptp(cv2.mean(thumbnail, core)[:3]) > 3:
                peaks.append((y, x))
        level *= 0.9

    points = np.argwhere(foreground)
    regions = cv2.connectedComponents(foreground)[1]
    region = regions[foreground > 0]
    lobe_distances = [
        np.where(region == regions[peak], np.hypot(*(points - peak).T) - distance_map[peak], np.inf)
        for peak in peaks
    ]
    nearest = np.argmin([np.full(len(points), 1e9), *lobe_distances], axis=0)  # 0: in no lobe's region
    lobes = (points[nearest == index + 1, ::-1].astype(np.float32) for index in range(len(peaks)))
    return [cv2.convexHull(lobe)[:, 0] for lobe in lobes if len(lobe)]


def _find_largest_contour(mask: np.ndarray) -> np.ndarray:
    """Return all points of the largest region's contour, `(n, 2)` as x, y."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 64:
        raise UnreadableError("the picture is black or blank: no field of view can be seen")
    return largest[:, 0].astype(np.float32)


def _remove_notch(contour: np.ndarray) -> np.ndarray:
    """If most of `contour` fits an ellipse, drop the points outside the ellipse."""
    curved = ((contour > contour.min(axis=0) + 1) & (contour < contour.max(axis=0) - 1)).all(axis=1)
    if curved.mean() < 0.25:
        return contour
    inliers = curved
    for _ in range(5):
        if inliers.sum() < 20:
            return contour
        centre, axes, degrees = cv2.fitEllipseDirect(contour[inliers])
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        normalised = (contour - centre) @ np.array([[cos, -sin], [sin, cos]]) / np.maximum(axes, 1)
        residuals = (2 * np.hypot(*normalised.T) - 1) * np.mean(axes) / 2
        inliers = curved & (np.abs(residuals) <= max(1.0, 1.5 * np.median(np.abs(residuals[curved]))))
    return contour[residuals < 1] if np.median(np.abs(residuals[curved])) < 1 else contour
