import base64
import json
import uuid
from dataclasses import replace

import pytest
from fhirclient.models.bundle import Bundle

from redlesion.domain.grades import Eye
from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import Sex
from redlesion.exports import fhir
from tests.exports.reports import CONTEXT, PATIENT, SIGNED, create_photograph, create_report, create_verdict


def export_resources(*reports):
    """fhirclient's models are generated from R4, and refuse unknown, missing and mistyped fields."""
    bundle = json.loads(fhir.write_bundle(reports))
    assert Bundle(bundle, strict=True).as_json() == bundle
    return [entry.resource for entry in Bundle(bundle).entry]


def get_coding(concept):
    return concept.coding[0].system, concept.coding[0].code


def test_a_signed_visit():
    patient, summary, right, left = export_resources(create_report(signed=True))
    assert (patient.identifier[0].value, patient.name[0].text) == ("007", "Simulated, Zoë")
    assert {summary.status, right.status, left.status} == {"final"}
    assert [result.reference for result in summary.result] == [f"urn:uuid:{o.id}" for o in (right, left)]
    assert summary.subject.reference == right.subject.reference == f"urn:uuid:{patient.id}"
    assert (get_coding(right.code), get_coding(left.code)) == (
        ("http://loinc.org", "71491-5"),
        ("http://loinc.org", "71490-7"),
    )
    assert [(part.valueBoolean, part.valueInteger) for part in left.component[:2]] == [
        (False, None),
        (None, 0),
    ]
    assert summary.conclusion.startswith("Refer to an ophthalmologist. Right eye: severe")
    assert base64.b64decode(summary.presentedForm[0].data).startswith(b"%PDF")


@pytest.mark.parametrize(
    ("grade", "answer", "diagnosis"),
    [
        (0, "LA18643-9", None),
        (1, "LA18644-7", "312903003"),
        (2, "LA18645-4", "312904009"),
        (3, "LA18646-2", "312905005"),
        (4, "LA18648-8", "59276001"),
    ],
)
def test_each_grades_codes(grade, answer, diagnosis):
    _, summary, right, _ = export_resources(
        create_report(replace(create_photograph(0, Eye.RIGHT), verdict=create_verdict(grade)), signed=True)
    )
    assert get_coding(right.valueCodeableConcept) == ("http://loinc.org", answer)
    assert (summary.conclusionCode and get_coding(summary.conclusionCode[0])[1]) == diagnosis


def test_the_machine_alone_makes_no_diagnosis():
    _, summary, *_ = export_resources(create_report(patient=replace(PATIENT, name="", birth_date=None)))
    assert (summary.status, summary.conclusionCode) == ("preliminary", None)


def test_an_eye_without_a_grade_has_a_reason_and_no_value():
    _, _, right, left = export_resources(create_report(create_photograph(None, Eye.LEFT), patient=None))
    assert right.valueCodeableConcept is left.valueCodeableConcept is None
    assert (get_coding(right.dataAbsentReason)[1], left.dataAbsentReason.text) == (
        "not-performed",
        "Ungradable",
    )


def test_two_visits_share_their_patient():
    found = export_resources(create_report(), create_report(key=uuid.UUID(int=2)))
    assert len(found) == 7 and [resource.resource_type for resource in found].count("Patient") == 1


def test_a_correction_is_amended_and_the_eyes_follow_the_outcome():
    visit = create_report(signed=True, signature=replace(SIGNED, amended=True))
    visit = replace(visit, photographs=(), plan=replace(visit.plan, outcome=Outcome.EARLY_RECALL))
    _, summary, right, left = export_resources(visit)
    assert {summary.status, right.status, left.status} == {"amended"}
    assert (
        summary.conclusion.startswith("Early recall: no referral")
        and right.component[0].valueBoolean is False
    )


@pytest.mark.parametrize(
    ("issuer", "system"),
    [("North Clinic", None), ("1.2.826.0.1", "urn:oid:1.2.826.0.1"), ("https://example.org/mrn",) * 2],
)
def test_an_id_carries_its_issuer(issuer, system):
    patient, *_ = export_resources(
        replace(create_report(), photographs=(), patient=replace(PATIENT, issuer=issuer, sex=Sex.FEMALE))
    )
    own = patient.identifier[0]
    assert (own.value, own.assigner.display, own.system, patient.gender) == ("007", issuer, system, "female")


def get_components(observation):
    return {component.code.text: component for component in observation.component}


@pytest.mark.parametrize(
    ("left_grade", "outcome", "is_referred"),
    [(0, "routine_recall", False), (None, "retake", False), (3, "refer", True)],
)
def test_outcome_is_a_code_and_a_retake_is_not_a_referral(left_grade, outcome, is_referred):
    photographs = create_photograph(0, Eye.RIGHT), create_photograph(left_grade, Eye.LEFT)
    right, left = map(get_components, export_resources(create_report(*photographs))[2:])
    assert (right["Referral needed"].valueBoolean, left["Referral needed"].valueBoolean) == (
        False,
        is_referred,
    )
    for components in (right, left):
        assert get_coding(components["Outcome of the visit"].valueCodeableConcept) == (
            "urn:redlesion:outcome",
            outcome,
        )


@pytest.mark.parametrize("is_signed", [False, True])
def test_unconfirmed_proliferative_disease_is_not_coded_as_a_diagnosis(is_signed):
    photograph = replace(create_photograph(0, Eye.RIGHT), verdict=create_verdict(4))
    _, summary, right, _ = export_resources(create_report(photograph, signed=is_signed, findings={}))
    assert get_coding(right.valueCodeableConcept) == ("urn:redlesion:grade", "proliferative_suspected")
    assert summary.conclusionCode is None and "proliferative retinopathy suspected" in summary.conclusion


def test_accession_number_and_clinical_context():
    _, summary, _, left, context = export_resources(create_report(context=CONTEXT))
    for identifier in (summary.identifier[1], summary.basedOn[0].identifier):
        assert (get_coding(identifier.type)[1], identifier.value) == ("ACSN", "00417")
    assert get_components(left)["Visual acuity"].valueString == "6/18"
    assert summary.result[-1].reference == f"urn:uuid:{context.id}"
    assert {label: component.valueString for label, component in get_components(context).items()} == {
        "Visual acuity": "left 6/18",
        "Pupils": "dilated",
        "Pregnant": "no",
        "HbA1c": "64",
        "Clinical note": "Floaters *since* May",
    }
