"""A visit as DICOM: each photograph, its lesions as a Segmentation, and the report as Encapsulated PDF."""

import hashlib
import io
import operator
import uuid
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
from highdicom.sr import TextContentItem
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from redlesion import __version__
from redlesion.exports import fhir, pdf, wording
from redlesion.exports.dicom_header import read_normalised_header
from redlesion.exports.dicom_patient import add_patient_module
from redlesion.exports.dicom_photograph import (
    add_image_modules,
    add_source_reference,
    create_code_sequence,
    set_empty_attributes,
)
from redlesion.exports.dicom_segmentation import build_segmentation
from redlesion.exports.parallel import map_parallel
from redlesion.exports.report import ExportFile, Report, ReportPhotograph
from redlesion.imaging import dicom
from redlesion.imaging.loader import load_photograph
from redlesion.storage.errors import DamagedOriginalError
from redlesion.storage.identity import is_same_person

# This highdicom warning quotes the patient's name, which must not reach the log.
warnings.filterwarnings("ignore", message=".*person name", category=UserWarning)

_STUDY_KEYWORDS = (
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_HISTORY = Code("11329-0", "LN", "History")


def write_visit(report: Report) -> Iterator[ExportFile]:
    """Yield the DICOM files of one visit. A photograph whose original is damaged is omitted.

    UIDs are derived from the content, so sending a visit twice is idempotent and a correction creates new
    instances. Raises UnsupportedIdentifierError, before any file, if DICOM cannot hold the patient's id.
    """
    report = replace(
        report,
        photographs=tuple(replace(p, read_original=cache(p.read_original)) for p in report.photographs),
    )
    photographs = [
        replace(p, lesions=report.filter_consistent_lesions(p)) for p in report.photographs if p.scene
    ]
    headers = {}
    for photograph in photographs:
        with suppress(DamagedOriginalError):
            headers[photograph.number] = _read_source_header(report, photograph.read_original())
    visit_study = next((study for _, study in headers.values() if study), None)

    def write_photograph(number: int, photograph: ReportPhotograph) -> list[ExportFile]:
        header, study = headers[photograph.number]
        if report.context.dilated is not None:
            header.PupilDilated = "YES" if report.context.dilated else "NO"
        content = f"{photograph.sha256} {photograph.eye} {report.date} {header.get('PupilDilated')}"
        image = _create_instance(report, study or visit_study, content, 900 + number)
        pixels = load_photograph(photograph.read_original()).pixels
        add_image_modules(image, photograph, pixels, report.date, header)
        if study:
            add_source_reference(image, study)
        return [
            _serialize_dataset(f"{report.name}/photograph-{photograph.number}.dcm", image),
            _serialize_dataset(
                f"{report.name}/lesions-{photograph.number}.dcm",
                _build_lesion_segmentation(report, photograph, image, pixels),
            ),
        ]

    tasks = [partial(write_photograph, n, p) for n, p in enumerate(photographs, 1) if p.number in headers]
    tasks.append(partial(_build_report_files, report, visit_study))
    for files in map_parallel(operator.call, tasks):
        yield from files


def _read_source_header(report: Report, data: bytes) -> tuple[Dataset, Dataset | None]:
    """Return the original's header (empty unless DICOM), and again if its study belongs to this patient."""
    if not (tags := dicom.read_tags(data)):
        return Dataset(), None
    header, patient = read_normalised_header(data), report.patient
    if not (tags.study_uid and tags.patient and patient):
        return header, None
    if not is_same_person(tags.patient, patient):
        return header, None
    if tags.name != patient.name:
        header.pop("PatientName", None)
    return header, header


def _build_lesion_segmentation(
    report: Report, photograph: ReportPhotograph, image: Dataset, pixels: np.ndarray
) -> Dataset:
    description = "Lesions, signed" if report.signature else "Lesions, preliminary"
    model = photograph.machine.model if photograph.machine else ""
    regions = photograph.scene.evidence.other_disease if photograph.scene else ()
    content = f"{image.SOPInstanceUID} {description} {model} {list(photograph.lesions)}{regions or ''}"
    uids = {"uid": _derive_uid(report, content), "series_uid": _derive_uid(report, f"series {content}")}
    return build_segmentation(image, photograph, pixels, description=description, **uids)


def _create_instance(report: Report, source: Dataset | None, content: str, series_number: int) -> Dataset:
    """Create a dataset with the patient, study, equipment and series modules."""
    dataset = Dataset()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    add_patient_module(dataset, report, source)
    set_empty_attributes(dataset, _STUDY_KEYWORDS)
    dataset.StudyInstanceUID = _derive_uid(report, f"study {dataset.PatientID}")
    dataset.StudyDate, dataset.StudyID = report.date, str(report.number)
    for keyword in _STUDY_KEYWORDS:
        if source and keyword in source:
            setattr(dataset, keyword, str(source.get(keyword) or ""))
    content = f"{dataset} {content}"
    dataset.SOPInstanceUID, dataset.SeriesInstanceUID = (
        _derive_uid(report, content),
        _derive_uid(report, f"series {content}"),
    )
    dataset.SeriesNumber, dataset.InstanceNumber = series_number, 1
    dataset.Manufacturer, dataset.SoftwareVersions = "redlesion", __version__
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _build_report_files(report: Report, source: Dataset | None) -> list[ExportFile]:
    document = pdf.write_pdf([report])
    dataset = _create_instance(report, source, hashlib.sha256(document).hexdigest(), 2900)
    dataset.SOPClassUID, dataset.Modality, dataset.ConversionType = uid.EncapsulatedPDFStorage, "DOC", "WSD"
    dataset.ContentDate = dataset.ContentTime = dataset.AcquisitionDateTime = ""
    if report.signature:
        signed = report.signature.at.astimezone()
        dataset.ContentDate, dataset.ContentTime = f"{signed:%Y%m%d}", f"{signed:%H%M%S}"
    dataset.BurnedInAnnotation = "YES"
    dataset.DocumentTitle = "Diabetic retinopathy screening" + ("" if report.signature else " (preliminary)")
    outcome = report.outcome.label if report.outcome else "Incomplete"
    dataset.SeriesDescription = f"Retinopathy screening: {outcome}" + (
        "" if report.signature else " (preliminary)"
    )
    advice, reasons = wording.describe_recommendation(report)
    if plan := report.plan:
        advice += f". {plan.outcome.date_label} {wording.format_date(plan.due)}."
    history = "\r\n".join(f"{label}: {text}" for label, text in report.context.format_lines())
    texts = ((codes.DCM.Recommendation, advice), (codes.DCM.Finding, reasons), (_HISTORY, history))
    dataset.ValueType, dataset.ContinuityOfContent = "CONTAINER", "SEPARATE"
    dataset.ContentSequence = [TextContentItem(name, text, "CONTAINS") for name, text in texts if text]
    dataset.ConceptNameCodeSequence = create_code_sequence(
        Code(fhir.SCREENING_LOINC[0], "LN", fhir.SCREENING_LOINC[1])
    )
    dataset.VerificationFlag = "VERIFIED" if report.signature else "UNVERIFIED"
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument, dataset.EncapsulatedDocumentLength = (
        document + bytes(len(document) % 2),
        len(document),
    )
    return [_serialize_dataset(f"{report.name}/report.dcm", dataset)]


def _derive_uid(report: Report, content: str) -> str:
    return f"2.25.{uuid.uuid5(report.key, content).int}"


def _serialize_dataset(name: str, dataset: Dataset) -> ExportFile:
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return ExportFile(name, buffer.getvalue())
