"""The cameras on record: matching a photograph to one, naming them, and cleaning advice."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, func, select

from redlesion.domain.scene import Region
from redlesion.imaging.fingerprint import Fingerprint
from redlesion.services.access import Actor
from redlesion.storage import text
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import NotFoundError, RecordsError
from redlesion.storage.schema import AnyRow, cameras, entries, get_utc_now, photographs, sightings, thresholds

_CLEANING_THRESHOLD = 0.1  # false marks per photograph, from blemishes that appeared since the last cleaning
_RECENT_COUNT = 200  # a camera is in use if it took any of the clinic's latest photographs

SOURCE_PATH = func.coalesce(
    select(entries.c.file)
    .where(entries.c.photograph_id == photographs.c.id)
    .order_by(entries.c.id)
    .limit(1)
    .correlate(photographs)
    .scalar_subquery(),
    photographs.c.file,
).label("path")
"""A column of `photographs`: the path under which the file was first imported."""


@dataclass(frozen=True)
class KnownBlemish:
    """An entry of a camera's blemish map.

    Attributes:
        region: In pixels of the camera's frame.
        frequency: The fraction of recent photographs with a candidate there.
        cleaned: It was already known when the camera was last cleaned.
        dismissed: A grader has ruled that it is no blemish, so marks there count.
    """

    region: Region
    frequency: float
    cleaned: bool = False
    dismissed: bool = False

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "KnownBlemish":
        return cls(**{**record, "region": Region(**record["region"])})


@dataclass(frozen=True)
class CameraSelector:
    """Selects the photographs of a camera that has no fingerprint of its own. An empty field matches all."""

    path_contains: str = ""
    uploaded_by: str = ""

    def matches(self, path: str, uploader: str) -> bool:
        fragment, path = (each.casefold().replace("\\", "/") for each in (self.path_contains, path))
        return fragment in path and self.uploaded_by in ("", uploader)


@dataclass(frozen=True)
class Camera:
    """A camera that was split from another has its `parent_id` and a `selector`."""

    id: int
    name: str
    fingerprint: Fingerprint
    blemishes: tuple[KnownBlemish, ...]
    cleaned_at: datetime | None
    parent_id: int | None
    selector: CameraSelector | None

    @property
    def title(self) -> str:
        return self.name or str(self.fingerprint)

    @property
    def active_blemishes(self) -> list[KnownBlemish]:
        return [blemish for blemish in self.blemishes if not blemish.dismissed]

    @property
    def needs_cleaning(self) -> bool:
        return (
            sum(each.frequency for each in self.active_blemishes if not each.cleaned) >= _CLEANING_THRESHOLD
        )


def list_cameras(actor: Actor) -> list[tuple[Camera, int]]:
    """Return each camera that has photographs or settings, with its photograph count, largest first."""
    count = select(func.count()).where(sightings.c.camera_id == cameras.c.id).scalar_subquery()
    has_settings = cameras.c.id.in_(select(thresholds.c.camera_id)) | cameras.c.parent_id.is_not(None)
    query = select(cameras, count.label("photograph_count")).where((count > 0) | has_settings)
    with actor.read(Role.PHOTOGRAPHER) as db:
        rows = db.execute(query.order_by(query.selected_columns.photograph_count.desc(), cameras.c.id))
        return [(_to_camera(row), row.photograph_count) for row in rows]


def list_cleaning_advice(actor: Actor) -> list[str]:
    """Return a sentence for each camera in use that needs cleaning."""
    recent_ids = select(sightings.c.camera_id).order_by(sightings.c.id.desc()).limit(_RECENT_COUNT)
    with actor.read(Role.PHOTOGRAPHER) as db:
        in_use = map(_to_camera, db.execute(select(cameras).where(cameras.c.id.in_(recent_ids))))
        return [format_cleaning_advice(camera) for camera in in_use if camera.needs_cleaning]


def format_cleaning_advice(camera: Camera) -> str:
    count = sum(not blemish.cleaned for blemish in camera.active_blemishes)
    specks = "a speck shows at the same place" if count == 1 else f"{count} specks show at the same places"
    return f"Clean the camera ({camera.title}): {specks} in different patients' photographs."


def rename_camera(actor: Actor, camera_id: int, name: str) -> None:
    """With an empty `name`, the camera's title is its fingerprint."""
    with actor.write(Role.ADMINISTRATOR) as db:
        get_camera(db, camera_id)
        db.execute(cameras.update().filter_by(id=camera_id).values(name=validate_name(db, name, camera_id)))
        actor.record_event(db, Action.CONFIGURED, f"camera {camera_id}: renamed")


def validate_name(db: Connection, name: str, camera_id: int | None = None) -> str:
    """Return the normalised `name`. Raises `RecordsError` if a camera other than `camera_id` has it."""
    name = text.clean_line(name, "camera's name", 60)
    others = db.scalars(select(cameras.c.name).where(cameras.c.id != camera_id, cameras.c.name != ""))
    if text.fold_text(name) in set(map(text.fold_text, others)):
        raise RecordsError("Another camera has that name.")
    return name


def record_cleaning(actor: Actor, camera_id: int) -> None:
    """Suppress the advice until new blemishes appear. A blemish expires only on the photographs' evidence."""
    with actor.write(Role.PHOTOGRAPHER) as db:
        blemishes = [replace(blemish, cleaned=True) for blemish in get_camera(db, camera_id).blemishes]
        save_blemishes(db, camera_id, blemishes, cleaned_at=get_utc_now())
        actor.record_event(db, Action.CHANGED, f"camera {camera_id}: cleaned")


def save_blemishes(
    db: Connection, camera_id: int, blemishes: Iterable[KnownBlemish], **columns: object
) -> None:
    """Replace the camera's blemish map, and set any other `columns` of its row."""
    db.execute(
        cameras.update().filter_by(id=camera_id), {"blemishes": list(map(asdict, blemishes)), **columns}
    )


def get_camera(db: Connection, camera_id: int) -> Camera:
    row = db.execute(select(cameras).filter_by(id=camera_id)).first()
    if row is None:
        raise NotFoundError("That camera is not on record.")
    return _to_camera(row)


def find_camera(db: Connection, fingerprint: Fingerprint) -> Camera | None:
    """Return the oldest camera that matches, so that the result for a fingerprint never changes."""
    query = select(cameras).filter_by(width=fingerprint.width, height=fingerprint.height, parent_id=None)
    same_frame = map(_to_camera, db.execute(query.order_by(cameras.c.id)).all())
    return next((camera for camera in same_frame if camera.fingerprint.matches(fingerprint)), None)


def find_or_add_camera(db: Connection, fingerprint: Fingerprint) -> Camera:
    insert = cameras.insert().values(asdict(fingerprint)).returning(cameras)
    return find_camera(db, fingerprint) or _to_camera(db.execute(insert).one())


def resolve_camera(db: Connection, fingerprint: Fingerprint, path: str, uploader: str) -> Camera:
    """Return a photograph's camera: the oldest split camera that selects it, or else the fingerprint's."""
    parent = find_or_add_camera(db, fingerprint)
    rows = db.execute(select(cameras).filter_by(parent_id=parent.id).order_by(cameras.c.id)).all()
    return next(
        (c for c in map(_to_camera, rows) if c.selector and c.selector.matches(path, uploader)), parent
    )


def _to_camera(row: AnyRow) -> Camera:
    return Camera(
        row.id,
        row.name,
        Fingerprint(row.make, row.model, row.serial, row.width, row.height, row.aperture),
        tuple(map(KnownBlemish.from_record, row.blemishes)),
        row.cleaned_at,
        row.parent_id,
        row.selector and CameraSelector(**row.selector),
    )
