import hashlib

import cv2
import numpy as np

from redlesion.evaluation.samples import Sample, Split
from redlesion.imaging import simulate
from redlesion.training.data.prepared import get_copy_path, read_copy
from redlesion.training.data.sources import read_sources
from redlesion.training.manifest import MANIFEST_NAME, read_manifest
from redlesion.training.prepare import prepare


def test_prepared_copy_keeps_the_labels_aligned_and_blanks_the_corners(tmp_path):
    pixels = cv2.copyMakeBorder(simulate.photograph().pixels, 40, 40, 200, 100, cv2.BORDER_CONSTANT)
    cv2.putText(pixels, "Jane Doe", (230, 110), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
    cv2.circle(pixels, (700, 900), 12, (0, 0, 255), cv2.FILLED)
    cv2.imwrite(tmp_path / "eye.png", pixels[..., ::-1])
    cv2.imwrite(
        tmp_path / "mask.png", cv2.circle(np.zeros(pixels.shape[:2], np.uint8), (700, 900), 12, 1, -1)
    )
    masks = {"HE": tmp_path / "mask.png"}
    source = Sample(tmp_path / "eye.png", "own", Split.TRAIN, 2, masks, fovea=(700.5, 900.5))

    (sample,) = prepare([source], tmp_path / "work")
    assert read_manifest(tmp_path / "work" / MANIFEST_NAME) == [sample]
    assert sample.sha256 == hashlib.sha256(source.path.read_bytes()).hexdigest()
    copy = read_copy(sample, tmp_path / "work")
    painted = np.argwhere(copy.fundus.colour[..., 2] > 200).mean(axis=0)
    np.testing.assert_allclose(
        np.argwhere(copy.decode_target()[..., 1] > 127).mean(axis=0), painted, atol=0.5
    )
    np.testing.assert_allclose(copy.landmarks[1, ::-1] - 0.5, painted, atol=0.5)
    assert copy.photograph.pixels[:100, :150].max() < 5


def test_no_duplicate_of_an_idrid_photograph_with_masks_crosses_a_split(data, tmp_path):
    rows = (line.split(",") for line in (data / "idrid-grades/labels.csv").read_text().splitlines()[1:])
    duplicates = dict([(row[0], row[-1]) for row in rows if row[-1]][::6])
    names = {name.rpartition("/")[2].removesuffix(".jpg") for name in duplicates.values()}
    samples = [
        s
        for s in read_sources(data)
        if (s.source == "idrid-lesions" and s.path.stem in names)
        or (s.source == "idrid" and f"{s.path.parent.name}/{s.path.name}" in duplicates)
    ]
    resolved = prepare(samples, tmp_path)
    assert len(samples) == 2 * len(names) and len({sample.group for sample in resolved}) == len(names)
    assert all(s.split is Split.TEST for s in resolved if s.source == "idrid")
    assert all(get_copy_path(s, tmp_path).exists() for s in resolved if s.split is not Split.TEST)
