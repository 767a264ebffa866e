"""Parse manifests and patient lists. Any ambiguity raises before anything is stored."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

from redlesion.domain import dates
from redlesion.domain.patient import PatientDetails, Sex
from redlesion.services import patients
from redlesion.services.intake import attributes, filing, headings, tables
from redlesion.services.intake.labels import EYES, Label
from redlesion.storage import identity, text
from redlesion.storage.errors import RecordsError

_SEXES = {
    **dict.fromkeys(("f", "w", "female", "woman"), Sex.FEMALE),
    **dict.fromkeys(("m", "male", "man"), Sex.MALE),
    **dict.fromkeys(("x", "other", "nonbinary"), Sex.OTHER),
    **dict.fromkeys(("", "u", "o", "i", "indeterminate", "notknown", "notspecified", "notstated")),
}
_ADDRESS = ("address", "address 2", "address 3", "address 4", "town", "county", "postcode")
_DOCTOR = ("doctor", "practice", "practice address")
_NAME = ("name", "first name", "last name")
_FORMULA_ERROR = re.compile(
    r"#[¡¿]?[^\W\d_]{3}[\w/]*[!?]|#N/?[ADVB]\b|^#{3,}$|^Err:\d{3}$"
)  # in any language
_MAX_REPORTED_ERRORS = 20


class AmbiguousIdColumnError(RecordsError):
    """Any of `headings` could be the patient id column."""

    def __init__(self, message: str, headings: list[str]) -> None:
        super().__init__(message)
        self.headings = headings


class NotAListError(AmbiguousIdColumnError):
    """No header row has the required columns, unless one of `headings` is the id column."""


class EncodingChoiceError(RecordsError):
    """The user must choose the encoding. `samples` has some words in each, the likeliest first."""

    def __init__(self, message: str, samples: Mapping[str, str]) -> None:
        super().__init__(message)
        self.samples = samples


class DateOrderError(RecordsError):
    """At least one error would be resolved by specifying the date order."""


@dataclass(frozen=True)
class ListOptions:
    """The user's answers to ambiguities in a list."""

    date_order: str | None = None
    id_column: str | None = None
    encoding: str | None = None

    def get_date_orders(self, raw: list[str]) -> tuple[str, ...]:
        return (self.date_order,) if self.date_order else dates.infer_date_orders(raw)


@dataclass(frozen=True)
class ListRow:
    """`file` is empty in a list of patients."""

    location: str
    file: str
    label: Label


@dataclass(frozen=True)
class ParsedList:
    """`notes` describe the column mapping and anything that was skipped."""

    rows: tuple[ListRow, ...] = ()
    notes: tuple[str, ...] = ()

    def __add__(self, other: "ParsedList") -> "ParsedList":
        return ParsedList(self.rows + other.rows, self.notes + other.notes)


class ErrorCollector:
    """Collects errors, so that the user can fix them all at once."""

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._kind = RecordsError

    def add(self, location: str, error: object) -> None:
        self._messages.append(f"{location}: {str(error).rstrip('.')}.")
        if isinstance(error, dates.AmbiguousDateError):
            self._kind = DateOrderError

    def raise_if_any(self, heading: str = "The list needs mending first.") -> None:
        if count := len(self._messages):
            more = [f"And {count - _MAX_REPORTED_ERRORS} more."] if count > _MAX_REPORTED_ERRORS else []
            raise self._kind("\n".join([heading, *self._messages[:_MAX_REPORTED_ERRORS], *more]))


def read_manifest(source: tables.TableSource, options: ListOptions) -> ParsedList:
    return _read_list(source, options, headings.MANIFEST_COLUMNS, ("file", "patient"))


def read_patient_list(source: tables.TableSource, options: ListOptions) -> ParsedList:
    """Read a patient list. A row needs an id and at least one other value."""
    parsed = _read_list(source, options, headings.PATIENT_LIST_COLUMNS, ("patient",))
    list_rows, notes = [], list(parsed.notes)
    for row in parsed.rows:
        patient = None if _is_summary(row.label.patient) else row.label.patient
        if patient and (row.label.attributes or patient != PatientDetails(patient.code)):
            list_rows.append(row)
        else:
            notes.append(f"{row.location}: not read, since it has {'only an' if patient else 'no real'} id.")
    return ParsedList(tuple(list_rows), tuple(notes))


def read_any_list(source: tables.TableSource, options: ListOptions) -> tuple[bool, ParsedList]:
    """Return whether `source` is a manifest, and its contents."""
    try:
        return True, read_manifest(source, options)
    except NotAListError as error:
        try:
            return False, read_patient_list(source, options)
        except NotAListError as other:
            raise (other if other.headings == error.headings else error) from None


def parse_date(raw: str, field_name: str, orders: tuple[str, ...]) -> date | None:
    """Parse a date; None if blank or all zeros. Raise ValueError, naming the field, if it is invalid."""
    try:
        return dates.parse_date(raw, orders, birth=field_name != "date") if raw.strip("0-/.: ") else None
    except ValueError as error:
        raise type(error)(f"the {field_name} {raw} {error}") from None


def _read_list(
    source: tables.TableSource,
    options: ListOptions,
    columns: Mapping[str, tables.Headings],
    required: tuple[str, ...],
) -> ParsedList:
    def is_kept(heading: str) -> bool:
        # A manifest's other columns describe the file, and not the patient.
        return "file" not in required or bool(attributes.get_standard_name(heading))

    table = _read_checked_table(source, options, columns, required, is_kept)
    rows = [row for row in table.rows if re.search(r"\w", "".join(row.cells.values()))]  # not a ruled line
    notes = list(table.notes)
    cleaned = [_drop_formula_errors(row) for row in rows]
    if damaged := [row.location for row, clean in zip(rows, cleaned, strict=True) if row != clean]:
        more = f" So have {len(damaged) - 1:,} more rows." if len(damaged) > 1 else ""
        notes.append(
            f"{damaged[0]}: it has a spreadsheet error, such as #REF!, so that detail is not read.{more}"
        )
    rows = cleaned
    raw = [row.cells.get(column, "") for row in rows for column in ("date", "birth date")]
    orders = options.get_date_orders(raw)
    # 0 and 1 stand for either sex, and so does M beside H. A column with any such value is not trusted.
    if invalid := next((row for row in rows if _normalise_letters(row.cells["sex"]) not in _SEXES), None):
        notes.append(
            f"{invalid.location}: the sex {invalid.cells['sex']} is not female or male, so nobody's is read."
        )
    list_rows, errors = [], ErrorCollector()
    seen: dict[str, list[PatientDetails]] = defaultdict(list)
    for row in rows:
        try:
            label = _parse_row({**row.cells, **({"sex": ""} if invalid else {})}, orders)
        except (ValueError, RecordsError) as error:
            errors.add(row.location, error)
            continue
        if label.patient and (
            conflicting_field := _find_contradiction(seen[text.fold_text(label.patient.code)], label.patient)
        ):
            errors.add(
                row.location, f"patient {label.patient.code} has another {conflicting_field} further up"
            )
        other_cells = {heading: value for heading, value in row.other_cells.items() if is_kept(heading)}
        label = replace(label, attributes=attributes.parse_attributes(other_cells))
        list_rows.append(ListRow(row.location, row.cells.get("file", ""), label))
    errors.raise_if_any()
    return ParsedList(tuple(list_rows), tuple(notes))


def _read_checked_table(
    source: tables.TableSource,
    options: ListOptions,
    columns: Mapping[str, tables.Headings],
    required: tuple[str, ...],
    is_kept: Callable[[str], bool],
) -> tables.ParsedTable:
    try:
        chosen = {"patient": options.id_column} if options.id_column else None
        table = tables.read_table(
            source, columns, required, chosen, options.encoding, is_kept, attributes.get_standard_name
        )
    except tables.NoHeaderError as error:
        raise NotAListError(str(error), error.nearest) from None
    except tables.TableError as error:
        if isinstance(error, tables.AmbiguousColumnError) and error.column == "patient":
            raise AmbiguousIdColumnError(str(error).removesuffix(" Rename one."), error.headings) from None
        raise RecordsError(str(error)) from None
    if samples := table.encoding_samples:
        readings = "; ".join(f"{words} ({encoding})" for encoding, words in samples.items())
        raise EncodingChoiceError(
            f"{table.sheets[0].title} does not record its character set. It could read: {readings}.", samples
        )
    for sheet in table.sheets:
        alternatives = [
            heading for heading, value in sheet.unread.items() if re.fullmatch(r"[^@]*\d[^@]*", value)
        ]
        ids, heading = [row.cells["patient"] for row in sheet.rows], sheet.headings["patient"]
        counts = "patient" in sheet.generic_columns and _is_row_counter(ids)
        names = any(" " in each for each in ids) and not re.search(r"\d", "".join(ids))
        if alternatives and (counts or names):
            problem = "counts the rows" if counts else "holds names"
            message = f"{sheet.title}: the column {heading} {problem}, and may not be the patient's id."
            raise AmbiguousIdColumnError(
                f"{message} That could be {' or '.join(alternatives)}.", [*alternatives, heading]
            )
    return table


def _drop_formula_errors(row: tables.TableRow) -> tables.TableRow:
    """Blank each value that holds an error such as #REF!. Errors in an id, date or eye are kept, to raise.

    A name, address or doctor is blanked whole, since a part of one must not replace the stored value.
    """
    blanked = [
        column
        for columns in (_NAME, _ADDRESS, _DOCTOR, ("issuer",), ("sex",))
        if any(_FORMULA_ERROR.search(row.cells[each]) for each in columns)
        for column in columns
    ]
    other_cells = {
        heading: "" if _FORMULA_ERROR.search(value) else value for heading, value in row.other_cells.items()
    }
    return tables.TableRow(row.location, {**row.cells, **dict.fromkeys(blanked, "")}, other_cells)


def _is_summary(details: PatientDetails | None) -> bool:
    """Return whether a row is a footer such as `Total`: a label in the id column, and no personal details."""
    if details is None or details != PatientDetails(details.code):
        return False
    return not re.search(r"\d", details.code) or bool(re.match(r"(?i)(sub|grand )?total\b", details.code))


def _is_row_counter(values: list[str]) -> bool:
    numbers = [int(value) for value in values if re.fullmatch(r"0|[1-9][0-9]{0,8}", value)]
    rising = all(a < b for a, b in pairwise(numbers)) or all(a > b for a, b in pairwise(numbers))
    dense = bool(numbers) and max(numbers) - min(numbers) < 2 * len(numbers)  # some may have been deleted
    return len(numbers) == len(values) and rising and dense and (len(numbers) > 1 or numbers[0] <= 1)


def _find_contradiction(earlier_rows: list[PatientDetails], patient: PatientDetails) -> str | None:
    """Return the field in which `patient` conflicts with earlier rows, and add it to `earlier_rows`."""
    for index, earlier in enumerate(earlier_rows):
        if (conflicting_field := identity.find_difference(earlier, patient)) != "issuer":
            earlier_rows[index] = earlier if conflicting_field else identity.merge_details(earlier, patient)
            return conflicting_field
    earlier_rows.append(patient)
    return None


def _parse_row(cells: Mapping[str, str], orders: tuple[str, ...]) -> Label:
    values = defaultdict(
        str, {key: value for key, value in cells.items() if value and not text.is_placeholder(value)}
    )
    code = re.sub(r"^(\d+)[.,]0+$", r"\1", values["patient"])
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", code, re.IGNORECASE) or _FORMULA_ERROR.fullmatch(code):
        raise ValueError(f"a spreadsheet has turned the patient id into {code}. Enter the ids as text")
    if (eye := _normalise_letters(values["eye"])) not in EYES:
        raise ValueError(f"the eye {values['eye']} is not left, right, L, R, OS or OD")
    details = PatientDetails(
        code,
        _join_name(cells),
        parse_date(values["birth date"], "birth date", orders),
        values["issuer"],
        _SEXES[_normalise_letters(values["sex"])],
        *("\n".join(filter(None, (values[part] for part in parts))) for parts in (_ADDRESS, _DOCTOR)),
    )
    patient = (
        None
        if identity.is_placeholder_id(code)
        else patients.validate_details(identity.strip_placeholders(details))
    )
    visit_date = parse_date(values["date"], "date", orders)
    return Label(patient, visit_date and filing.validate_visit_date(visit_date, patient), EYES[eye])


def _join_name(cells: Mapping[str, str]) -> str:
    """Beside a surname column, a column headed Name may hold the first name or the full name."""
    whole, first, last = cells["name"], cells["first name"], cells["last name"]
    if whole and set(text.split_words(last)) <= set(text.split_words(whole)):
        return whole
    return f"{first or whole} {last}".strip()


def _normalise_letters(value: str) -> str:
    return "" if text.is_placeholder(value) else "".join(text.split_words(value))
