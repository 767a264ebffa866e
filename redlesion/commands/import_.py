"""`redlesion import`."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterable
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from redlesion.commands import CommandError, add_device_argument

if TYPE_CHECKING:
    from redlesion.services.access import Actor
    from redlesion.services.intake.batches import BatchEntry
    from redlesion.services.intake.importing import ImportSource
    from redlesion.services.intake.labelling import FilingRules, PathLabels
    from redlesion.services.intake.plan import ImportPlan
    from redlesion.services.intake.request import ImportRequest
    from redlesion.services.jobs.worker import Worker

_RETRY_SECONDS = 5  # after an error, when watching


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no PATH and no list, it finishes what earlier runs left in the queue."
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="photographs, folders or ZIP files")
    add("--pattern", help='how to read each path below the folder, such as "{patient}/{date}_{eye}_*"')
    add(
        "--manifest", type=Path, metavar="LIST", help="a CSV or Excel list of files: file, patient, eye, date"
    )
    add("--patients", type=Path, metavar="LIST", help="a CSV or Excel list of patients: id, name, birth date")
    add("--id-column", metavar="HEADING", help="the lists' column that holds the patient's id")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="how to read dates such as 01/02/2025")
    add("--encoding", type=_parse_encoding, help="the character set of a CSV list, such as Windows-1252")
    add(
        "--date",
        type=date.fromisoformat,
        metavar="YYYY-MM-DD",
        help="the visit date of files that no list, path or DICOM tag dates",
    )
    add(
        "--not-a-name",
        action="append",
        default=[],
        metavar="WORD",
        help="a word in the paths that is not a person's name; may be repeated",
    )
    add("--dry-run", action="store_true", help="print what would be filed where, and store nothing")
    add("--watch", action="store_true", help="go on taking in new files until stopped")
    add("--reanalyse", action="store_true", help="also analyse what is on record with this release's model")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="a Dask scheduler to analyse on: tls://..., unless on this computer",
    )
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from redlesion.inference.cards import get_model_name
    from redlesion.services import access
    from redlesion.services.cameras import registry
    from redlesion.services.intake import batches, execution, planning, reanalysis
    from redlesion.services.jobs import jobs
    from redlesion.services.jobs.cluster import Cluster
    from redlesion.services.jobs.worker import Worker
    from redlesion.storage.store import Store

    source, rules, labels = _read_arguments(arguments)
    with Store.open() as store:
        actor, status = access.create_operator_actor(store), 0
        if not arguments.watch:
            request = _scan_files(actor, source, rules, labels)
            if arguments.dry_run:
                return _print_plan(planning.build_plan(actor, request), with_files=True)
            if source.patients and not (source.paths or arguments.reanalyse):
                return _execute(actor, request, None)
        with Worker(store, Cluster(arguments.scheduler) if arguments.scheduler else None) as worker:
            batch_ids = (
                [reanalysis.enqueue_reanalysis(actor, get_model_name())] if arguments.reanalyse else []
            )
            if arguments.watch:
                _watch_directories(actor, source)
            if source.paths:
                batch_ids.append(execution.create_batch(actor, batches.BatchKind.IMPORT, source.pattern))
            status = _execute(actor, request, batch_ids[-1] if source.paths else None)
            _wait_for_analysis(actor, worker, batch_ids if source.paths else None)
        status |= _print_entries(
            entry for each in batch_ids for entry in batches.iterate_entries(actor, each)
        )
        for advice in registry.list_cleaning_advice(actor):
            print(advice)
        if pending_count := jobs.count_pending_jobs(store):
            print(
                f"Still queued from earlier: {pending_count:,}. "
                "`redlesion import`, or the dashboard, analyses them."
            )
        return status


def _read_arguments(arguments: argparse.Namespace) -> tuple["ImportSource", "FilingRules", "PathLabels"]:
    """Read the lists and paths, and print how they were read. Any ambiguity raises CommandError."""
    from redlesion.services.intake import filing, labelling, lists
    from redlesion.services.intake.importing import ImportSource
    from redlesion.services.intake.patterns import PathPattern
    from redlesion.services.intake.request import DatePolicy

    paths = arguments.paths
    if not paths and (arguments.manifest or arguments.pattern or arguments.watch):
        raise CommandError("Name the folder that holds the photographs.")
    if arguments.watch and (absent := [path for path in paths if not path.is_dir()]):
        raise CommandError(f"There is no folder {absent[0]} to watch.")
    if arguments.dry_run and (arguments.watch or arguments.reanalyse):
        raise CommandError("--dry-run cannot be combined with --watch or --reanalyse.")
    day = arguments.date and filing.validate_visit_date(arguments.date, None)
    source = ImportSource(
        paths,
        arguments.manifest,
        arguments.patients,
        None if arguments.pattern is None else PathPattern(arguments.pattern),
        lists.ListOptions(arguments.date_order, arguments.id_column, arguments.encoding),
        DatePolicy(use_exif=not day, default=day, use_modified=True),
        frozenset(arguments.not_a_name),
    )
    try:
        rules = source.read_rules()
        if arguments.watch:
            return source, rules, labelling.PathLabels()
        labels = labelling.label_paths(source.list_relative_paths(), rules, on_disk=True)
    except lists.NotAListError as error:
        hint = " A list that names no files goes with --patients." if source.manifest else ""
        raise CommandError(f"{error}{hint} --id-column names the column of the patients' ids.") from None
    except lists.AmbiguousIdColumnError as error:
        raise CommandError(f'{error} Say which, as in --id-column "{error.headings[0]}".') from None
    except lists.EncodingChoiceError as error:
        example = f"--encoding {next(iter(error.samples))}"
        raise CommandError(f"{error} Say which is right, as in {example}, or save it as CSV UTF-8.") from None
    except lists.DateOrderError as error:
        raise CommandError(f"{error}\nOr give --date-order.") from None
    if labels.unmatched and not labels.labels:
        raise CommandError(_describe_unmatched_pattern(source, labels))
    for note in rules.notes:
        print(note)
    return source, rules, labels


def _parse_encoding(name: str) -> str:
    try:
        b"text".decode(name, errors="replace")
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name} is not a text encoding, such as Windows-1252") from None
    return name


def _describe_unmatched_pattern(source: "ImportSource", labels: "PathLabels") -> str:
    from redlesion.services.intake.proposals import propose_pattern
    from redlesion.services.intake.scanning import FileSet

    paths = [labels.get_path(file.name) for file in FileSet(source.iterate_items).files if file.sha256]
    proposal = propose_pattern(paths, lambda _: 0)
    advice = f' This one fits: --pattern "{proposal.text}"' if proposal else ""
    example = next(iter(paths or labels.paths.values()))
    return f"The pattern fits no path below the folder, such as {example}.{advice}"


def _scan_files(
    actor: "Actor", source: "ImportSource", rules: "FilingRules", labels: "PathLabels"
) -> "ImportRequest":
    """Scan the files, skipping the store's own if they lie among them."""
    from redlesion.services.intake.request import ImportRequest
    from redlesion.services.intake.scanning import FileSet

    file_set = FileSet(partial(source.iterate_items, actor.store.owns_path))
    unmatched = set(labels.unmatched)
    for file in file_set.files:
        if file.sha256 and file.name in unmatched:
            print(f"{file.name}: warning: The pattern does not fit its path.")
    return ImportRequest(file_set, rules, labels, dates=source.dates, ignored_names=source.ignored_names)


def _execute(actor: "Actor", request: "ImportRequest", batch_id: int | None) -> int:
    """Print the plan's summary and execute it. Return 1 if a listed patient was left out."""
    from tqdm import tqdm

    from redlesion.services.intake import execution

    statuses = []
    with tqdm(desc="Storing", total=100, unit="%", leave=False, disable=None) as bar:
        execution.run_unattended(
            actor,
            request,
            batch_id,
            show=lambda plan: statuses.append(_print_plan(plan, with_files=False)),
            progress=lambda fraction, _: bar.update(int(100 * fraction) - bar.n),
        )
    return max(statuses)


def _print_plan(plan: "ImportPlan", *, with_files: bool) -> int:
    """Return 1 if a listed patient is left out or, `with_files`, if a file is rejected."""
    from redlesion.services.intake.plan import RowOutcome

    if plan.rows:
        print(*plan.row_warnings, plan.summarise_rows(), sep="\n")
    for file in plan.files if with_files else ():
        patient = plan.get_patient(file)
        owner = f"{patient.details.full_code} {patient.details.name}".strip() if patient else "unassigned"
        destination = ", ".join(str(each) for each in (owner, file.day, file.eye) if each)
        remarks = filter(None, (file.note, *file.warnings))
        print(f"{file.name}: {f'rejected: {file.reason}' if file.reason else destination}.", *remarks)
    stream = sys.stdout if with_files else sys.stderr
    if plan.files:
        print(f"To be filed: {plan.summarise_files()}.", file=stream)
    if plan.conflict_count:
        print(
            f"Patient ids in conflict: {plan.conflict_count:,}. A grader settles them on the Upload page.",
            file=stream,
        )
    is_left_out = any(row.outcome is RowOutcome.LEFT_OUT for row in plan.rows)
    return int(is_left_out or (with_files and any(file.reason for file in plan.files)))


def _wait_for_analysis(actor: "Actor", worker: "Worker", batch_ids: list[int] | None) -> None:
    """Wait until these batches are analysed or, with None, until the queue is empty."""
    from tqdm import tqdm

    from redlesion.services.jobs import jobs

    total = jobs.count_pending_jobs(actor.store, batch_ids)
    with tqdm(desc="Analysing", total=total, unit="photograph", disable=None) as bar:
        worker.drain_queue(
            lambda pending_count: bar.update(max(bar.total - pending_count - bar.n, 0)), batch_ids
        )
        bar.update(bar.total - bar.n)


def _watch_directories(actor: "Actor", source: "ImportSource") -> None:
    """Import new files until interrupted. An error is reported once, and the poll is retried."""
    from redlesion.services.cameras import registry
    from redlesion.services.intake import batches
    from redlesion.services.intake.directory_import import DirectoryImporter
    from redlesion.storage.errors import RecordsError

    importer = DirectoryImporter(actor, source, partial(print, flush=True))
    print("Watching. Press Ctrl+C to stop.", flush=True)
    unreported: list[int] = []
    last_advice: list[str] = []
    error_message = None
    while True:
        previous_message = error_message
        try:
            for batch_id in list(unreported):
                if not batches.get_batch(actor, batch_id).waiting_count:
                    if entries := list(batches.iterate_entries(actor, batch_id)):
                        _print_entries(entries)
                    unreported.remove(batch_id)
                    if (advice := list(registry.list_cleaning_advice(actor))) not in ([], last_advice):
                        print(*advice, sep="\n", flush=True)
                    last_advice = advice
            unreported += importer.poll()
            error_message, pause = None, 0 if importer.is_busy else 1
        except RecordsError as error:
            error_message, pause = str(error), _RETRY_SECONDS
        if error_message != previous_message:
            print(f"redlesion: {error_message or 'All is well again.'}", file=sys.stderr, flush=True)
        time.sleep(pause)


def _print_entries(entries: Iterable["BatchEntry"]) -> int:
    """Print each file that needs attention, then the totals. Return 1 if any was rejected or failed."""
    states: Counter[str] = Counter()
    notes: Counter[str] = Counter()
    for entry in entries:
        states[entry.state] += 1
        notes["to refer"] += bool(entry.verdict and entry.verdict.refer and entry.state != "rejected")
        notes["unassigned"] += bool(entry.photograph_id and not entry.patient)
        notes["already on record"] += entry.duplicate
        if entry.reason:
            print(f"{entry.file}: {entry.state}: {entry.reason}")
        for warning in entry.warnings:
            print(f"{entry.file}: warning: {warning}")
    totals = [", ".join(f"{n:,} {label}" for label, n in counts.items() if n) for counts in (states, notes)]
    summary = (
        f"{states.total():,} {'file' if states.total() == 1 else 'files'}: {'; '.join(filter(None, totals))}."
    )
    print(summary if states else "Nothing is left to analyse.", flush=True)
    return 1 if states["rejected"] or states["failed"] else 0
