"""Column headings used by practice systems, cameras and public data sets."""

from redlesion.services.intake.tables import Headings

_ID_PREFIXES = (
    "patient, pat, pt, chart, hospital, hosp, medical record, record, unit, nhs, chi, subject, person, client"
)
_ID_SUFFIXES = ("id", "no", "nr", "num", "number", "code", "identifier")

FILE_HEADINGS = Headings(
    "file, file name, file path, image name, image file, image file name, image path, photo file, photo name",
    "path, image, img, photo, photograph, picture, image id, id code",
)

PATIENT_LIST_COLUMNS = {
    "patient": Headings(
        ", ".join(f"{prefix} {suffix}" for prefix in _ID_PREFIXES.split(", ") for suffix in _ID_SUFFIXES)
        + ", patient, mrn, pid, urn, ur number, emis number",
        "id, identifier",
    ),
    "issuer": Headings("issuer, id issuer, issuer of patient id, assigning authority"),
    "name": Headings("patient name, patients name, pt name, full name", "name"),
    "first name": Headings(
        "first name, first names, forename, forenames, given name, given names, patient first name", "first"
    ),
    "last name": Headings("last name, surname, family name, patient last name, patient surname", "last"),
    "birth date": Headings(
        "birth date, date of birth, date birth, dob, born, birthday, patient birth date, "
        "patients birth date, patient dob, patient date of birth"
    ),
    "sex": Headings("sex, patient sex, patients sex, birth sex, sex at birth", "gender, patient gender"),
    "address": Headings(
        "address, address 1, address line 1, full address, home address, patient address, street address",
        "street",
    ),
    **{f"address {n}": Headings(f"address {n}, address line {n}") for n in (2, 3, 4)},
    "town": Headings("town, town city", "city"),
    "county": Headings("county", "state, province"),
    "postcode": Headings("postcode, postal code, zip, zip code"),
    "doctor": Headings(
        "doctor, doctor name, gp, gp name, usual gp, family doctor, pcp, primary care provider",
        "registered gp, physician, provider, referring physician, referring doctor",
    ),
    "practice": Headings("practice, practice name, gp practice, surgery"),
    "practice address": Headings("practice address, gp address, doctor address, surgery address"),
}

CLINICAL_ATTRIBUTES = {
    "Diabetes type": r"(typeof)?(diabetes|dm)(mellitus)?(type|typ)?|diabetictype",
    "HbA1c": r"(last|latest|recent)?(hb|hgb|ha?emoglobin)?a1c(value|result|level|ifcc|dcct|mmolmol|percent)?",
}
"""The standard name of a patient attribute, and an expression for its heading's letters and digits."""

MANIFEST_COLUMNS = {
    "file": FILE_HEADINGS,
    **PATIENT_LIST_COLUMNS,
    "eye": Headings("eye, laterality, image laterality, exam eye, eye side, which eye, od os", "side"),
    "date": Headings(
        "visit date, date of visit, exam date, examination date, date of exam, date of examination, "
        "study date, screening date, date screened, capture date, acquisition date, acquisition date time, "
        "date taken, image date, photo date",
        "date, date time, appointment date, date of service",
    ),
}
