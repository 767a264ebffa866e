"""Readers of the public data sets. Each yields samples with the split that it proposes for them."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path

from PIL import Image

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS
from redlesion.evaluation.samples import Sample, Split, hash_to_unit_interval

HASH_SPLIT_SOURCES = ("paraguay", "jsiec", "hrf", "chase")
"""Sources whose makers give no test split, so that a hash of the name draws one."""

_VALIDATION_FRACTION = 0.25
_IDRID_SCALE = 0.42  # of idrid-grades against idrid-lesions
_JSIEC_CAMERAS = ("1200x1013", "1200x991")  # by frame size; its other cameras are kept for testing


def has_public_sets(root: Path) -> bool:
    return (root / "idrid-lesions").is_dir()


def read_sources(root: Path) -> list[Sample]:
    """Read every set that is under `root`. A set that is absent yields nothing."""
    return [sample for read in _READERS for sample in read(root)]


def _read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) if path.exists() else []


def _choose_split(
    is_test: bool, key: str, validation_fraction: float = _VALIDATION_FRACTION, salt: str = "validation"
) -> Split:
    if is_test:
        return Split.TEST
    is_validation = hash_to_unit_interval(f"{salt} {key}") < validation_fraction
    return Split.VALIDATION if is_validation else Split.TRAIN


def _parse_idrid_labels(row: dict[str, str], scale: float = 1) -> dict:
    disc, fovea = ((float(row[f"{p}_x"]) / scale, float(row[f"{p}_y"]) / scale) for p in ("disc", "fovea"))
    return {
        "grade": int(row["grade"]),
        "macular_risk": int(row["macular_risk"]),
        "disc": disc,
        "fovea": fovea,
        "eye": Eye.LEFT if disc[0] < fovea[0] else Eye.RIGHT,
    }


def _read_idrid_lesions(root: Path) -> Iterator[Sample]:
    """A training photograph takes its grade and landmarks from its duplicate in the grading set's train."""
    rows = [row for row in _read_rows(root / "idrid-grades/labels.csv") if row["split"] == "train"]
    duplicates = {Path(row["same_photo_as"]).stem: row for row in rows}
    for part in ("train", "test"):
        directory = root / "idrid-lesions" / part
        for index, path in enumerate(sorted(directory.glob("images/*"))):
            masks = {mask.parent.name: mask for mask in sorted(directory.glob(f"masks/*/{path.stem}_*"))}
            split = Split.TEST if part == "test" else Split.VALIDATION if index % 7 == 3 else Split.TRAIN
            row = duplicates.get(path.stem) if part == "train" else None
            labels = _parse_idrid_labels(row, _IDRID_SCALE) if row else {}
            yield Sample(path, "idrid-lesions", split, masks=masks, **labels)


def _read_idrid_grades(root: Path) -> Iterator[Sample]:
    for row in _read_rows(root / "idrid-grades/labels.csv"):
        split = _choose_split(row["split"] == "test", row["file"], 0.35)
        yield Sample(root / "idrid-grades" / row["file"], "idrid", split, **_parse_idrid_labels(row))


def _read_ddr_lesions(root: Path) -> Iterator[Sample]:
    """Most of the makers' validation part trains: it has cameras that their training part lacks."""
    grades = {row["id_code"]: int(row["diagnosis"]) for row in _read_rows(root / "ddr/DR_grading.csv")}
    for part in ("train", "valid", "test"):
        directory = root / "ddr/lesion_segmentation" / part
        for path in sorted(directory.glob("image*/*.jpg")):
            masks = {kind.code: directory / f"label/{kind.code}/{path.stem}.tif" for kind in KINDS}
            split = _choose_split(part == "test", path.name, 0.4 if part == "valid" else 0)
            yield Sample(path, "ddr-lesions", split, grades.get(path.name), masks)


def _read_ddr_grades(root: Path) -> Iterator[Sample]:
    """Those that the lesion set has too are read there. Grade 5 means ungradable."""
    masked_names = {path.name for path in root.glob("ddr/lesion_segmentation/*/image*/*")}
    for listing in sorted(root.glob("ddr/DR_grading/*.txt")):
        for name, grade in (line.split() for line in listing.read_text("utf-8").splitlines() if line):
            path, split = listing.with_suffix("") / name, _choose_split(listing.stem == "test", name, 0.35)
            if name in masked_names:
                continue
            if grade == "5":
                yield Sample(path, "ddr", split, diagnoses=("low image quality",))
            else:
                yield Sample(path, "ddr", split, int(grade))


def _read_deepdrid(root: Path) -> Iterator[Sample]:
    """The makers' validation directory is the test split."""
    for table in sorted(root.glob("deepdrid/regular-fundus-*/*.csv")):
        for row in _read_rows(table):
            patient, eye = row["patient_id"], Eye.LEFT if row["left_eye_DR_Level"] else Eye.RIGHT
            yield Sample(
                table.parent / patient / f"{row['image_id']}.jpg",
                "deepdrid",
                _choose_split("validation" in table.stem, patient, 0.3),
                int(float(row[f"{eye}_eye_DR_Level"])),
                eye=eye,
                patient=patient,
                low_quality=int(row["Clarity"]) <= 4,
            )


def _read_paraguay(root: Path) -> Iterator[Sample]:
    for row in _read_rows(root / "paraguay/labels.csv"):
        path = root / "paraguay" / row["file"]
        split = _choose_split(hash_to_unit_interval(path.name) < 0.35, path.name, 0.35)
        yield Sample(path, "paraguay", split, int(row["grade"]))


def _read_hrf(root: Path) -> Iterator[Sample]:
    """Its diabetic eyes have no grade."""
    for row in _read_rows(root / "hrf/labels.csv"):
        path = root / "hrf" / row["file"]
        yield Sample(
            path,
            "hrf",
            _choose_split(hash_to_unit_interval(path.name) < 0.3, path.name),
            None if row["diagnosis"] == "dr" else Grade.NONE.value,
            vessels=root / "hrf" / row["vessels"],
            diagnoses=("glaucoma",) if row["diagnosis"] == "glaucoma" else (),
        )


def _read_chase(root: Path) -> Iterator[Sample]:
    for path in sorted(root.glob("chase/images/*")):
        child = path.stem[:-1]
        yield Sample(
            path,
            "chase",
            _choose_split(hash_to_unit_interval(child) < 0.3, child),
            Grade.NONE.value,
            patient=child,
            vessels=root / f"chase/vessels/{path.stem}.png",
        )


def _read_odir(root: Path) -> Iterator[Sample]:
    """The salt follows a fold of 0.2.0's. Its lesion network still saw about a quarter of these eyes."""
    for row in _read_rows(root / "odir-512/labels.csv"):
        yield Sample(
            root / "odir-512" / row["file"],
            "odir",
            _choose_split(row["split"] == "test", f"odir-{row['patient']}", 0.12, salt="fold"),
            int(row["grade"]) if row["grade"] else None,
            eye=Eye(row["eye"]),
            patient=row["patient"],
            diagnoses=tuple(name.strip() for name in row["findings"].split(";")),
        )


def _read_jsiec(root: Path) -> Iterator[Sample]:
    """A fifth of its two main cameras' photographs, and all of its other cameras', are for testing."""
    for row in _read_rows(root / "jsiec/labels.csv"):
        path = root / "jsiec" / row["file"]
        with Image.open(path) as image:
            camera = f"{image.width}x{image.height}"
        is_unseen = camera not in _JSIEC_CAMERAS
        yield Sample(
            path,
            "jsiec",
            _choose_split(is_unseen or hash_to_unit_interval(path.name) < 0.2, path.name, 0.2),
            int(row["grade"]) if row["grade"] else Grade.SEVERE.value if row["class"] == "DR3" else None,
            diagnoses=(row["class"],),
            camera=camera,
            unseen_camera=is_unseen,
        )


def _read_new_camera(root: Path) -> Iterator[Sample]:
    for row in _read_rows(root / "new-camera/labels.csv"):
        yield Sample(
            root / "new-camera" / row["file"],
            "new-camera",
            Split.EXTERNAL,
            int(row["grade"]),
            maculopathy=row["maculopathy"] == "1",
            patient=row["patient"],
            unseen_camera=True,
        )


_READERS: tuple[Callable[[Path], Iterator[Sample]], ...] = (
    _read_idrid_lesions,
    _read_ddr_lesions,
    _read_idrid_grades,
    _read_ddr_grades,
    _read_deepdrid,
    _read_paraguay,
    _read_hrf,
    _read_chase,
    _read_odir,
    _read_jsiec,
    _read_new_camera,
)
