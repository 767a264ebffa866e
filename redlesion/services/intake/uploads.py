"""Work out what a browser upload holds: photographs, lists, and the pattern of its paths."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from redlesion.domain.patient import Patient, PatientDetails
from redlesion.imaging import sources
from redlesion.imaging.sources import SourceItem
from redlesion.services import patients
from redlesion.services.access import Actor
from redlesion.services.intake import batches, execution, labelling, patterns, planning, proposals
from redlesion.services.intake.labelling import FilingRules, PathLabels
from redlesion.services.intake.labels import Label, apply_tags
from redlesion.services.intake.patterns import PathPattern
from redlesion.services.intake.plan import ImportPlan
from redlesion.services.intake.request import ImportRequest
from redlesion.services.intake.scanning import FileSet
from redlesion.storage import identity, text
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError

Upload = tuple[str, bytes]
"""A file's name, which may include directories, and its bytes."""

_LIST_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls")


def scan_uploads(uploads: Iterable[Upload]) -> tuple[FileSet, list[Upload]]:
    """Split `uploads` into the files to import and the lists, including those inside ZIP archives."""
    ordered = sorted(uploads, key=lambda upload: upload[0])
    list_files: dict[Upload, None] = {}

    def read_items() -> Iterator[SourceItem]:
        for item in sources.iterate_items(ordered, keep_whole=_is_list):
            if item.data is not None and _is_list(item.name):
                list_files[item.name, item.data] = None
            else:
                yield item

    return FileSet(read_items), list(list_files)


def propose_pattern(actor: Actor, file_set: FileSet, rules: FilingRules) -> PathPattern | None:
    """Propose a pattern for the photographs that neither a manifest nor DICOM tags identify."""
    labels = combine_labels(file_set, label_files(file_set, replace(rules, pattern=None)))
    names = [file_set.files[index].name for index, label in labels.items() if not label.patient]
    listed = {text.fold_text(row.label.patient.code) for row in rules.patient_list.rows if row.label.patient}
    with actor.read(Role.PHOTOGRAPHER) as db:
        recent = batches.list_recent_patterns(db)

        def count_known(codes: Collection[str]) -> int:
            folded = set(map(text.fold_text, codes))
            return len(folded & (listed | patients.filter_existing_codes(db, folded)))

        candidates = [
            proposals.propose_pattern(list(paths.values()), count_known, recent)
            for paths in _list_relative_paths(names)
        ]
    # The outer directory's name is used only if it adds a field, such as the date.
    return max(filter(None, candidates), key=lambda pattern: pattern.text.count("{"), default=None)


def label_files(file_set: FileSet, rules: FilingRules) -> PathLabels:
    """Apply `rules` to the files' paths, below whichever outer directory suits the pattern best."""
    names, pattern = [file.name for file in file_set.files], rules.pattern
    paths = max(
        _list_relative_paths(names), key=lambda each: pattern.count_matches(each.values()) if pattern else 0
    )
    return replace(labelling.label_paths(paths, rules, on_disk=False), paths={name: name for name in names})


def combine_labels(file_set: FileSet, path_labels: PathLabels) -> dict[int, Label]:
    """Return what paths, lists and DICOM tags state about each photograph, by its index in `file_set`."""
    copies = file_set.find_copies()
    return {
        index: apply_tags(path_labels.get_label(file.name), copies.get(file.sha256, file).tags)
        for index, file in enumerate(file_set.files)
        if file.sha256
    }


def group_unidentified(file_set: FileSet, labels: Mapping[int, Label]) -> dict[str, list[int]]:
    """Group the indices of the photographs whose label has no patient, by directory.

    Each group may be one patient's. Directories that only name an eye, such as `OD`, do not divide it.
    """
    groups = defaultdict(list)
    for index, label in labels.items():
        if not (label.patient or label.in_doubt):
            directories = file_set.files[index].name.replace("\\", "/").split("/")[:-1]
            key = "/".join(
                each for each in directories if not re.fullmatch(patterns.EYE, each, re.IGNORECASE)
            )
            groups[key].append(index)
    return dict(groups)


def find_registered(actor: Actor, details: PatientDetails) -> Patient | None:
    """Return the record that typed `details` would match. Raise RecordsError if they conflict with it."""
    identity.reject_placeholder_id(details.code)
    with actor.read(Role.PHOTOGRAPHER) as db:
        try:
            return identity.match_patient(patients.find_by_code(db, details.code), details)
        except identity.IdentityError as error:
            raise RecordsError(
                f"Check the id: {error}. Choose Known patient or, if this is another person with the same "
                "id, give its issuer under More."
            ) from None


def execute_upload(
    actor: Actor, request: ImportRequest, plan: ImportPlan, progress: execution.ProgressCallback | None = None
) -> int | None:
    """Execute a plan that the user has confirmed. Return the batch id, or None if it has no files.

    Raises:
        StalePlanError: If the records have changed so that `request` no longer gives `plan`.
    """
    if planning.build_plan(actor, request) != plan:
        raise execution.StalePlanError(frozenset())
    batch_id = (
        execution.create_batch(actor, batches.BatchKind.UPLOAD, request.rules.pattern) if plan.files else None
    )
    execution.execute_plan(actor, plan, request.file_set, batch_id, progress)
    return batch_id


def _is_list(name: str) -> bool:
    return name.lower().endswith(_LIST_SUFFIXES)


def _list_relative_paths(names: Sequence[str]) -> list[dict[str, str]]:
    """Return the paths by name without two, one and none of their shared outer directories.

    A ZIP archive counts as a directory. `DCIM` is never removed, since it marks a camera's numbering.
    """
    parts = {name: name.replace("\\", "/").split("/") for name in names}
    levels = map(set, zip(*(each[:-1] for each in parts.values()), strict=False))
    shared_count = len(
        list(
            takewhile(
                lambda level: len(level) == 1 and not proposals.is_camera_card(f"{min(level)}/"), levels
            )
        )
    )
    depths = [depth for depth in (2, 1, 0) if depth <= shared_count]
    return [{name: "/".join(each[depth:]) for name, each in parts.items()} for depth in depths]
