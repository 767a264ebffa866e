"""`redlesion export`."""

import argparse
from datetime import date
from functools import partial

from redlesion.commands import CommandError
from redlesion.commands.check import report_faults, report_lost_originals
from redlesion.domain import dates

_FORMAT_HELP = {
    "csv": "a row per photograph",
    "xlsx": "the same, as an Excel workbook",
    "lesions": "a row per mark",
    "pdf": "each visit's report",
    "dicom": "the same, with the photographs",
    "fhir": "the same, as a bundle",
    "masks": "signed photographs as a labelled directory for evaluate and train",
    "readings": "a row per reading",
    "referrals": "a row per referral",
    "due": "a row per patient who has a date to be screened",
    "letters": "result and referral letters as PDF",
}


def configure(parser: argparse.ArgumentParser) -> None:
    format_help = "; ".join(f"{name}: {meaning}" for name, meaning in _FORMAT_HELP.items())
    parser.add_argument("--format", required=True, choices=_FORMAT_HELP, help=format_help)
    parser.add_argument(
        "--out",
        required=True,
        metavar="PATH",
        help="a directory, a .zip file, or one .csv, .xlsx, .pdf or .json file for all visits",
    )
    visit_options = parser.add_mutually_exclusive_group()
    visit_options.add_argument("--patient", metavar="ID", help="only this patient's visits")
    visit_options.add_argument(
        "--visit", type=int, nargs="+", metavar="N", help="only these visits, by number"
    )
    parser.add_argument(
        "--since",
        type=_parse_date,
        metavar="DATE",
        help="only visits from this day on; for due, patients due from it",
    )
    parser.add_argument(
        "--until", type=_parse_date, metavar="DATE", help="likewise, up to and including this day"
    )
    parser.add_argument("--deidentify", action="store_true", help="write a table in its form for research")


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from redlesion.services import access, exporting
    from redlesion.storage.store import Store

    if arguments.since and arguments.until and arguments.since > arguments.until:
        raise CommandError("--since is later than --until")
    with Store.open() as store:
        actor, code = access.create_operator_actor(store), arguments.patient
        faults = exporting.save_export(
            actor,
            arguments.format,
            arguments.out,
            partial(tqdm, unit=" files", disable=None),
            visit_ids=arguments.visit if code is None else exporting.list_patient_visit_ids(actor, code),
            since=arguments.since,
            until=arguments.until,
            deidentified=arguments.deidentify,
        )
        print(f"Wrote {arguments.out}")
        return max(report_faults(faults), report_lost_originals(store))


def _parse_date(text: str) -> date:
    try:
        return dates.parse_date(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text} {error}") from None
