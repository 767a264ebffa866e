"""The clinical context, from the patient list and the camera's tags to every export."""

import csv
import json

import pydicom
import pypdf
import pytest

from redlesion import cli
from redlesion.domain.clinical_context import ClinicalContext, parse_visual_acuity
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome
from redlesion.imaging import simulate
from redlesion.services import access
from redlesion.services.clinical_context import update_context
from redlesion.storage.store import Store
from tests.imaging.encoders import encode_dicom
from tests.stores import add_analysed_photograph, sign_visit

EXPECTED_TEXTS = ("6/24", "Type 2", "58 mmol/mol", "Floaters")


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Sign a visit with healthy eyes and reduced acuity. The result runs `redlesion export`."""
    directory = tmp_path_factory.mktemp("context")
    patient_list = directory / "patients.csv"
    patient_list.write_text("Patient id,Name,Diabetes type,HbA1c\nP1,Simulated Anna,Type 2,58 mmol/mol\n")

    def run_export(export_format, name):
        assert cli.main(["export", "--format", export_format, "--out", str(directory / name)]) == 0
        return directory / name

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REDLESION_HOME", str(directory / "home"))
        assert cli.main(["import", "--patients", str(patient_list)]) == 0
        with Store.open() as store:
            actor = access.create_operator_actor(store)
            for eye in Eye:
                pixels = simulate.photograph(eye=eye).pixels
                data = encode_dicom(pixels, PatientID="P1", AccessionNumber="ACC-1")
                visit = add_analysed_photograph(actor, Grade.NONE, "P1", eye, data=data)
            context = ClinicalContext(parse_visual_acuity("6/24"), note="Floaters")
            update_context(actor, visit.id, ClinicalContext(), context)
            assert sign_visit(actor, visit.id).plan.outcome is Outcome.REFER
        yield run_export


def find_missing_texts(text):
    return [expected for expected in EXPECTED_TEXTS if expected not in " ".join(text.split())]


@pytest.mark.parametrize("export_format", ["pdf", "letters"])
def test_the_report_and_the_referral_letter_print_it(export, export_format):
    pages = pypdf.PdfReader(export(export_format, f"{export_format}.pdf")).pages
    assert find_missing_texts(" ".join(page.extract_text() for page in pages)) == []


def test_the_table_has_the_acuity_and_the_accession_number(export):
    rows = csv.DictReader(export("csv", "results.csv").read_text("utf-8-sig").splitlines())
    values = {row["eye"]: (row["visual_acuity"], row["accession_number"]) for row in rows}
    assert values == {"right": ("6/24", "ACC-1"), "left": ("", "ACC-1")}


def test_fhir_has_it_and_the_accession_number(export):
    text = export("fhir", "bundle.json").read_text("utf-8")
    (report,) = (each["resource"] for each in json.loads(text)["entry"] if "result" in each["resource"])
    assert report["basedOn"][0]["identifier"]["value"] == "ACC-1"
    assert find_missing_texts(text) == []


def test_the_dicom_report_has_it_as_text(export):
    report = pydicom.dcmread(next(export("dicom", "dicom").rglob("report.dcm")))
    assert find_missing_texts(" ".join(item.TextValue for item in report.ContentSequence)) == []
