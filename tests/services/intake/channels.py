"""Import the same files through each channel, and read back where they were filed."""

import io
import zipfile
from dataclasses import replace
from datetime import date

import pydicom
from sqlalchemy import select

from redlesion.services.intake import execution, labelling, lists, planning, uploads
from redlesion.services.intake.batches import BatchKind
from redlesion.services.intake.directory_import import DirectoryImporter
from redlesion.services.intake.importing import ImportSource
from redlesion.services.intake.labelling import FilingRules
from redlesion.services.intake.patterns import PathPattern
from redlesion.services.intake.request import DatePolicy, ImportRequest
from redlesion.services.intake.scanning import FileSet
from redlesion.storage import schema

TODAY = DatePolicy(default=date.today())


def make_jpeg_stub(content):
    """Return bytes that have JPEG's signature, and differ for each `content`. They cannot be decoded."""
    return b"\xff\xd8\xff" + content.encode()


def make_files(*names):
    return {name: make_jpeg_stub(name) for name in names}


def make_dicom_header(**tags):
    dataset, buffer = pydicom.Dataset(), io.BytesIO()
    defaults = {"PatientID": "007", "PatientName": "Simulated^Zoë", "PatientBirthDate": "19600201"}
    dataset.update({"SpecificCharacterSet": "ISO_IR 192", "StudyDate": "20240506", "ImageLaterality": "R"})
    dataset.update(defaults | tags)
    dataset.save_as(buffer, implicit_vr=True)
    return buffer.getvalue()


def make_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def build_request(actor, files, pattern=None, **options):
    """Build the request that the Upload page would, with the proposed pattern unless one is given."""
    file_set, list_files = uploads.scan_uploads(files.items())
    rules = FilingRules()
    for file in list_files:
        is_manifest, parsed = lists.read_any_list(file, lists.ListOptions())
        rules = replace(rules, **{"manifest" if is_manifest else "patient_list": parsed})
    rules = replace(
        rules, pattern=PathPattern(pattern) if pattern else uploads.propose_pattern(actor, file_set, rules)
    )
    return ImportRequest(file_set, rules, uploads.label_files(file_set, rules), **{"dates": TODAY} | options)


def import_upload(actor, directory, files, pattern=None):
    request = build_request(actor, files, pattern)
    plan = planning.build_plan(actor, request)
    uploads.execute_upload(actor, request, plan)
    return plan


def import_zip(actor, directory, files, pattern=None):
    import_upload(actor, directory, {"day.zip": make_zip(files)}, pattern)


def write_files(directory, files, pattern):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    manifest, patients = (
        directory / name if name in files else None for name in ("manifest.csv", "patients.csv")
    )
    return ImportSource([directory], manifest, patients, pattern and PathPattern(pattern))


def import_directory(actor, directory, files, pattern=None):
    source = write_files(directory, files, pattern)
    rules = source.read_rules()
    labels = labelling.label_paths(source.list_relative_paths(), rules, on_disk=True)
    request = ImportRequest(FileSet(source.iterate_items), rules, labels, dates=source.dates)
    execution.run_unattended(actor, request, execution.create_batch(actor, BatchKind.IMPORT))


def import_watched(actor, directory, files, pattern=None):
    importer = DirectoryImporter(actor, write_files(directory, files, pattern), print, settle=0)
    for _ in range(3):
        importer.poll()


def get_filed(actor, column=schema.patients.c.code):
    """Return the value of `column` for each stored photograph, by file name."""
    joined = schema.photographs.join(schema.visits, schema.visits.c.id == schema.photographs.c.visit_id)
    joined = joined.outerjoin(schema.patients, schema.patients.c.id == schema.visits.c.patient_id)
    with actor.store.read() as db:
        return dict(db.execute(select(schema.photographs.c.file, column).select_from(joined)).all())
