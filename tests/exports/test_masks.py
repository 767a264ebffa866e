from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.measure import label, regionprops

from redlesion.domain.grades import Eye
from redlesion.domain.lesions import KINDS, Candidates, Lesion
from redlesion.evaluation.directories import read_labelled_directory
from redlesion.exports import masks
from redlesion.imaging.loader import load_photograph
from tests.exports.reports import create_photograph, create_report
from tests.imaging import encoders


def test_the_edge_of_a_dark_and_a_bright_lesion_is_found_in_its_box():
    truth = np.zeros((2, 200, 300), np.uint8)
    cv2.ellipse(truth[0], (80, 100), (40, 14), 35, 0, 360, 1, cv2.FILLED)
    cv2.fillConvexPoly(truth[1], np.array([[200, 60], [260, 70], [210, 130]]), 1)
    pixels = np.dstack([100 - 40 * truth[0] + 60 * truth[1]] * 3)
    lesions = []
    for kind, plane, point in zip(KINDS[1:3], truth, [(80, 100), (220, 85)], strict=True):
        x, y, width, height = cv2.boundingRect(plane)
        lesions.append(Lesion(kind, 1, *point, (x, y, x + width, y + height), int(plane.sum())))
    found = masks.compute_masks(pixels, Candidates.from_lesions(lesions))
    assert not found[[0, 3]].any()
    assert all((a & b).sum() / (a | b).sum() > 0.9 for a, b in zip(found[1:3], truth, strict=True))


def test_reconstructed_masks_match_idrid_ground_truth(data):
    shared, total = np.zeros((2, len(KINDS)))
    for sample in read_labelled_directory(data / "idrid-lesions" / "train")[:5]:
        pixels = load_photograph(sample.path.read_bytes()).pixels
        truth, lesions = sample.load_lesion_masks(pixels.shape[:2]), []
        for kind, mask in zip(KINDS, truth, strict=True):
            for region in regionprops(label(mask)):
                top, left, bottom, right = region.bbox
                y, x = region.coords[np.hypot(*(region.coords - region.centroid).T).argmin()]
                lesions.append(Lesion(kind, 1, x, y, (left, top, right, bottom), region.area))
        found = masks.compute_masks(pixels, Candidates.from_lesions(lesions))
        shared += [np.count_nonzero(a & b) for a, b in zip(found, truth, strict=True)]
        total += [np.count_nonzero(a) + np.count_nonzero(b) for a, b in zip(found, truth, strict=True)]
    assert (2 * shared / total > 0.8).all()


def test_a_box_that_leaves_the_photograph_is_cut_to_it():
    lesions = Candidates.from_lesions(
        [Lesion(KINDS[0], 1, 0, 9, (-4, 5, 4, 14), 900), Lesion(KINDS[1], 1, 30, 30, (28, 28, 33, 33), 9)]
    )
    assert masks.compute_masks(np.zeros((10, 10, 3), np.uint8), lesions).sum(axis=(1, 2)).tolist() == [
        20,
        0,
        0,
        0,
    ]


def test_exported_directory_loads_as_a_labelled_dataset(tmp_path):
    mild, healthy = create_photograph(1, Eye.LEFT), create_photograph(0, Eye.RIGHT)
    corrected = replace(mild, lesions=mild.lesions[1:])
    visits = [
        create_report(corrected, healthy, create_photograph(None, Eye.LEFT), signed=True),
        create_report(create_photograph(3, Eye.RIGHT)),
    ]
    for name, data in masks.write_labelled_directory(visits):
        assert "Zoë" not in name
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)

    samples = {sample.path.stem: sample for sample in read_labelled_directory(tmp_path)}
    grades = {stem: sample.grade for stem, sample in samples.items()}
    assert grades == {mild.sha256[:16]: 1, healthy.sha256[:16]: 0}
    assert samples[healthy.sha256[:16]].masks == {}
    mask = samples[mild.sha256[:16]].load_mask("MA", (1411, 1411))
    assert [mask[int(row.y), int(row.x)] for row in mild.lesions] == [False, True, True, True]


@pytest.mark.parametrize("container", ["JPEG", "rotated JPEG", "DICOM"])
def test_exported_image_has_the_same_pixels_and_no_tags(container):
    photograph, exif = create_photograph(0, Eye.LEFT), Image.Exif()
    pixels = load_photograph(photograph.read_original()).pixels[::4, ::4].copy()
    exif[0x010E], exif[0x0112] = "SECRET", 6 if container == "rotated JPEG" else 1
    data = encoders.encode_jpeg(pixels, exif=exif, comment="SECRET", xmp=b"SECRET") + b"SECRET trailer"
    if container == "DICOM":
        data = encoders.encode_dicom(pixels, PatientName="SECRET")
    image, _ = masks.write_labelled_directory(
        [create_report(replace(photograph, read_original=lambda: data), signed=True)]
    )
    assert b"SECRET" in data and b"SECRET" not in image.data
    assert image.name.endswith(".jpg" if container == "JPEG" else ".png")
    np.testing.assert_array_equal(load_photograph(image.data).pixels, load_photograph(data).pixels)
