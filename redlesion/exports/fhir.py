"""A FHIR R4 bundle: the Patient, and a DiagnosticReport with its Observations for each visit."""

import base64
import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.verdicts import Verdict
from redlesion.domain.wording import NOTICE, format_eye
from redlesion.exports import pdf, wording
from redlesion.exports.dicom_patient import detect_universal_id_type
from redlesion.exports.report import Report

Resource = dict[str, Any]

_LOINC, _SNOMED = "http://loinc.org", "http://snomed.info/sct"
_HL7 = "http://terminology.hl7.org/CodeSystem"
_OUTCOME_SYSTEM, _GRADE_SYSTEM = "urn:redlesion:outcome", "urn:redlesion:grade"

SCREENING_LOINC = ("104212-6", "Views screening for diabetic retinopathy of Eyes")
"""The LOINC code of the report as a whole."""

_EYES = {
    Eye.LEFT: ("71490-7", "Left eye Diabetic retinopathy severity level by Ophthalmoscopy"),
    Eye.RIGHT: ("71491-5", "Right eye Diabetic retinopathy severity level by Ophthalmoscopy"),
}
_ANSWERS = dict(zip(Grade, ("LA18643-9", "LA18644-7", "LA18645-4", "LA18646-2", "LA18648-8"), strict=True))
_DIAGNOSES = {
    Grade.MILD: "312903003",
    Grade.MODERATE: "312904009",
    Grade.SEVERE: "312905005",
    Grade.PROLIFERATIVE: "59276001",
}


def write_bundle(reports: Iterable[Report]) -> bytes:
    """Return a JSON collection bundle. Resource ids are stable, so a later export updates an earlier one."""
    return b"".join(stream_bundle(reports))


def stream_bundle(reports: Iterable[Report]) -> Iterator[bytes]:
    """Yield the bundle of `write_bundle` one resource at a time."""
    written: set[str] = set()
    yield b'{"resourceType": "Bundle", "type": "collection"'
    for resource in (resource for report in reports for resource in _build_resources(report)):
        if resource["id"] not in written:
            entry = _remove_empty_values(
                {"fullUrl": _create_reference(resource)["reference"], "resource": resource}
            )
            opening = ",\n" if written else ', "entry": [\n'
            yield (opening + json.dumps(entry, ensure_ascii=False, indent=1)).encode()
            written.add(resource["id"])
    yield b"\n]}" if written else b"}"


def _build_resources(report: Report) -> Iterator[Resource]:
    patient, signature = _build_patient(report), report.signature
    shared = {
        "status": "preliminary" if not signature else "amended" if signature.amended else "final",
        "subject": _create_reference(patient),
        "effectiveDateTime": report.date.isoformat(),
        "issued": signature and signature.at.isoformat(timespec="seconds"),
    }
    readers = [{"display": name} for name in signature.readers] if signature else []
    observations = [
        _build_observation(report, eye) | shared | {"performer": readers} for eye in wording.list_eyes(report)
    ]

    if context_lines := replace(report.context, accession_numbers=()).format_lines():
        observations.append(_build_context_observation(report, context_lines) | shared)
    accessions = [
        {"type": _create_concept(f"{_HL7}/v2-0203", "ACSN"), "value": number}
        for number in report.context.accession_numbers
    ]
    resource = _create_resource("DiagnosticReport", report.key, "report")

    advice, reasons = wording.describe_recommendation(report)
    due = report.plan and f"{report.plan.outcome.date_label} {report.plan.due}."
    conclusion = [f"{advice}.", reasons, due, wording.format_notes(report), NOTICE]
    diagnosis = _get_diagnosis_code(report)
    yield patient
    yield (
        resource
        | shared
        | {
            "identifier": [*resource["identifier"], *accessions],
            "basedOn": [{"type": "ServiceRequest", "identifier": accession} for accession in accessions],
            "code": _create_concept(_LOINC, *SCREENING_LOINC),
            "resultsInterpreter": readers,
            "result": [_create_reference(observation) for observation in observations],
            "conclusion": " ".join(str(part) for part in conclusion if part),
            "conclusionCode": [_create_concept(_SNOMED, diagnosis)] if diagnosis else [],
            "presentedForm": [
                {"contentType": "application/pdf", "data": base64.b64encode(pdf.write_pdf([report])).decode()}
            ],
        }
    )
    yield from observations


def _get_diagnosis_code(report: Report) -> str | None:
    """Return the SNOMED CT code of the worst grade that a clinician has signed and confirmed."""
    grades = (
        verdict.grade for eye, verdict in report.eyes.items() if not report.is_proliferative_suspected(eye)
    )
    return _DIAGNOSES.get(max(filter(None, grades), default=Grade.NONE)) if report.signature else None


def _build_context_observation(report: Report, lines: list[tuple[str, str]]) -> Resource:
    return _create_resource("Observation", report.key, "clinical context") | {
        "code": {"text": "Clinical context"},
        "component": [{"code": {"text": label}, "valueString": text} for label, text in lines],
    }


def _build_patient(report: Report) -> Resource:
    if (patient := report.patient) is None:
        return _create_resource("Patient", report.key, "unassigned")
    resource = _create_resource("Patient", patient.key, "patient")
    identifier = {"type": _create_concept(f"{_HL7}/v2-0203", "MR"), "value": patient.code}
    # A system must be a URI, which most issuers' names are not.
    issuer = {"system": _get_identifier_system(patient.issuer), "assigner": {"display": patient.issuer}}
    resource["identifier"].insert(0, identifier | issuer)
    birth_date = patient.birth_date and patient.birth_date.isoformat()
    return resource | {"name": [{"text": patient.name}], "birthDate": birth_date, "gender": patient.sex}


def _get_identifier_system(issuer: str) -> str | None:
    prefixes = {"ISO": "urn:oid:", "UUID": "urn:uuid:", "URI": ""}
    id_type = detect_universal_id_type(issuer)
    return id_type and prefixes[id_type] + (issuer.lower() if id_type == "UUID" else issuer)


def _build_observation(report: Report, eye: Eye | None) -> Resource:
    verdict, grade_text = report.eyes.get(eye), wording.describe_grade(report, eye)
    resource: Resource = _create_resource("Observation", report.key, f"{eye} eye") | {
        "category": [_create_concept(f"{_HL7}/observation-category", "imaging")],
        "code": _create_concept(_LOINC, *_EYES[eye])
        if eye
        else {"text": "Diabetic retinopathy severity level"},
        "bodySite": {"text": format_eye(eye)},
        "method": {"text": "Colour fundus photography"},
        "device": {"display": report.models},
        "note": [{"text": line} for line in wording.describe_findings(report, eye)],
    }
    if verdict is None or verdict.grade is None:
        reason = (
            "unknown" if verdict else "temp-unknown" if report.list_eye_photographs(eye) else "not-performed"
        )
        reason = "not-applicable" if eye in report.absent and not verdict else reason
        resource["dataAbsentReason"] = _create_concept(f"{_HL7}/data-absent-reason", reason) | {
            "text": grade_text
        }
    elif report.is_proliferative_suspected(eye):
        resource["valueCodeableConcept"] = _create_concept(_GRADE_SYSTEM, "proliferative_suspected") | {
            "text": grade_text
        }
    else:
        answer = _create_concept(_LOINC, _ANSWERS[verdict.grade], wording.GRADE_LABELS[verdict.grade])
        resource["valueCodeableConcept"] = answer | {"text": grade_text}
    return resource | {"component": list(_build_components(report, eye))}


def _build_components(report: Report, eye: Eye | None) -> Iterator[Resource]:
    if verdict := report.eyes.get(eye):
        yield {"code": {"text": "Referral needed"}, "valueBoolean": _is_referred(report, verdict)}
        if verdict.macular_risk is not None:
            yield {"code": {"text": "Macular risk, 0 to 2"}, "valueInteger": verdict.macular_risk}
        for reason in verdict.reasons:
            yield {"code": {"text": "Reason for referral"}, "valueString": reason}
    if acuity := report.context.get_acuity(eye):
        yield {"code": {"text": "Visual acuity"}, "valueString": acuity.text}
    if outcome := report.outcome:
        concept = _create_concept(_OUTCOME_SYSTEM, outcome.value, outcome.label)
        yield {"code": {"text": "Outcome of the visit"}, "valueCodeableConcept": concept}


def _is_referred(report: Report, verdict: Verdict) -> bool:
    """Follow the outcome. A referral that neither eye's findings explain applies to both eyes."""
    is_referral = report.outcome is not None and report.outcome.is_referral
    return is_referral and (verdict.refer or not (report.verdict and report.verdict.refer))


def _create_resource(kind: str, key: uuid.UUID, part: str) -> Resource:
    resource_id = uuid.uuid5(key, part)
    return {
        "resourceType": kind,
        "id": str(resource_id),
        "identifier": [{"system": "urn:ietf:rfc:3986", "value": resource_id.urn}],
    }


def _create_reference(resource: Resource) -> dict[str, str]:
    return {"reference": f"urn:uuid:{resource['id']}"}


def _create_concept(system: str, code: str, display: str | None = None) -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code, "display": display}]}


def _remove_empty_values(value: Any) -> Any:
    """Recursively remove nulls and empty strings, lists and objects, which FHIR forbids."""
    empty: tuple[object, ...] = (None, "", [], {})
    if isinstance(value, dict):
        return {
            key: pruned for key, item in value.items() if (pruned := _remove_empty_values(item)) not in empty
        }
    if isinstance(value, list):
        return [pruned for item in value if (pruned := _remove_empty_values(item)) not in empty]
    return value
