"""Routes for photographs and exports. The middleware authenticates, and the services authorise."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable
from datetime import date
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from redlesion import detectors
from redlesion.domain.analysis import Analysis
from redlesion.domain.lesions import Settings
from redlesion.imaging.photograph import UnreadableError
from redlesion.inference.cards import Card
from redlesion.services import exporting
from redlesion.services.access import Actor
from redlesion.services.follow_up import printing
from redlesion.services.intake import filing
from redlesion.services.reading import visits
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ForbiddenError, NotFoundError, RecordsError
from redlesion.storage.originals import compute_sha256
from redlesion.web.background import BackgroundTask, ProgressCallback
from redlesion.web.serialization import serialize_marks
from redlesion.web.server import rendering
from redlesion.web.server.site import get_site
from redlesion.web.server.unsaved import UnsavedPhotograph, find_photograph

T = TypeVar("T")

_CACHE_SIZE = 32
_cache: OrderedDict[tuple[object, ...], Any] = OrderedDict()
_cache_lock = threading.Lock()
_rendering = threading.Semaphore(2)  # a large photograph takes hundreds of megabytes to equalise


def _get_or_compute(key: tuple[object, ...], compute: Callable[[], T]) -> T:
    """Return a value from the LRU cache. `key` holds the SHA-256 of a file that the caller may read."""
    with _cache_lock:
        if key in _cache:
            _cache.move_to_end(key)
            return _cache[key]
    value = compute()
    with _cache_lock:
        _cache[key] = value
        if len(_cache) > _CACHE_SIZE:
            _cache.popitem(last=False)
    return value


def get_request_actor(request: Request) -> Actor:
    """Return the request's actor in the workspace that the URL names, or raise HTTP 404."""
    if resolved := get_site().resolve_workspace(
        request.state.session.actor, request.path_params["workspace"]
    ):
        return resolved[1]
    raise HTTPException(404)


def _get_unsaved(request: Request) -> UnsavedPhotograph:
    unsaved = find_photograph(request.state.session, request.path_params["unsaved_id"])
    if unsaved is None:
        raise NotFoundError("That photograph was not saved, and is no longer held.")
    return unsaved


def _read_original(request: Request, required_role: Role = Role.PHOTOGRAPHER) -> bytes:
    if "unsaved_id" in request.path_params:
        return _get_unsaved(request).data
    actor = get_request_actor(request)
    with actor.read(required_role):
        pass
    return filing.read_original(actor, request.path_params["id"])


def _serve_photograph(request: Request) -> Response:
    view, preview = request.path_params["view"], request.query_params.get("size") == "preview"
    if view not in rendering.VIEWS:
        raise HTTPException(404)
    data = _read_original(request)

    def render_jpeg() -> tuple[bytes, list[list[float]]]:
        with _rendering:
            return rendering.render_view(data, view, preview=preview)

    jpeg, field = _get_or_compute((compute_sha256(data), view, preview), render_jpeg)
    return Response(jpeg, headers={"X-Field": str(field)}, media_type="image/jpeg")


def _serve_outlines(request: Request) -> Response:
    """Return the traced outlines of one result's candidates, if the reader may see that result."""
    with get_request_actor(request).read(Role.GRADER) as db:
        _, photo = visits.get_visit_and_photograph(db, request.path_params["id"])
    for result in photo.results:
        if result.id == request.path_params["result_id"]:
            return _trace_outlines(_read_original(request), result.analysis)
    raise HTTPException(404)


def _serve_unsaved_outlines(request: Request) -> Response:
    unsaved = _get_unsaved(request)
    return _trace_outlines(unsaved.data, unsaved.analysis)


def _trace_outlines(data: bytes, analysis: Analysis) -> Response:
    with _rendering:
        return JSONResponse(rendering.trace_candidates(data, analysis))


def _serve_vessels(request: Request) -> Response:
    data = _read_original(request, Role.GRADER)
    from redlesion.engine import get_shared_engine

    layer = _get_or_compute(
        (compute_sha256(data), "vessels"),
        lambda: rendering.render_vessel_layer(get_shared_engine().compute_vessel_map(data)),
    )
    return Response(layer, media_type="image/png")


def _serve_detector_result(request: Request) -> Response:
    """Start an alternative detector at its own operating point, and report its progress and marks."""
    data, detector = _read_original(request, Role.GRADER), request.path_params["detector"]
    if detector not in detectors.list_detectors()[1:]:
        raise HTTPException(404)

    def detect(progress: ProgressCallback) -> dict[str, list[float]]:
        from redlesion.engine import get_shared_engine

        settings = Settings.from_dict(Card.read(detector).operating_point)
        analysis, _ = get_shared_engine().analyse_with_maps(
            data, detector=detector, settings=settings, progress=progress
        )
        return serialize_marks(analysis.lesions)

    key = (compute_sha256(data), "opinion", detector)
    job = _get_or_compute(key, lambda: BackgroundTask(detect, detectors.DetectorUnavailableError))
    if job.error:
        with _cache_lock:
            _cache.pop(key, None)  # allow a retry
        raise detectors.DetectorUnavailableError(job.error)
    return JSONResponse({"fraction": job.fraction, "text": job.text, "marks": job.result})


def _serve_export(request: Request) -> Response:
    visit_id, query = request.path_params.get("id"), request.query_params
    try:
        since, until = (
            date.fromisoformat(query[end]) if query.get(end) else None for end in ("since", "until")
        )
    except ValueError:
        raise HTTPException(422, "Dates are written as 2030-01-31.") from None
    download = exporting.create_download(
        get_request_actor(request),
        request.path_params["format"],
        visit_ids=None if visit_id is None else [visit_id],
        since=since,
        until=until,
        deidentified="deidentified" in query,
    )
    return _send_download(download)


def _serve_printing(request: Request) -> Response:
    printing_id = request.path_params["id"]
    chunks = printing.stream_printing(get_request_actor(request), printing_id)
    return _send_download(exporting.Download(f"letters-{printing_id}.pdf", chunks))


def _send_download(download: exporting.Download) -> Response:
    chunks = iter(download.chunks)
    first_chunk = next(chunks, b"")  # raise any error before the response headers are sent
    headers = {"Content-Disposition": f'attachment; filename="{download.name}"'}
    return StreamingResponse(
        itertools.chain([first_chunk], chunks), headers=headers, media_type=download.media_type
    )


def _handle_error(request: Request, error: Exception) -> Response:
    status = 403 if isinstance(error, ForbiddenError) else 404 if isinstance(error, NotFoundError) else 422
    return PlainTextResponse(str(error), status)


_STORED = "/files/{workspace}/photographs/{id:int}"
_UNSAVED = "/files/{workspace}/unsaved/{unsaved_id:int}"
_VIEWS = {
    "/vessels": _serve_vessels,
    "/opinion/{detector}": _serve_detector_result,
    "/{view}": _serve_photograph,
}

ROUTES = [
    Route(_STORED + "/outlines/{result_id:int}", _serve_outlines),
    Route(_UNSAVED + "/outlines", _serve_unsaved_outlines),
    *(Route(prefix + path, endpoint) for prefix in (_STORED, _UNSAVED) for path, endpoint in _VIEWS.items()),
    Route("/files/{workspace}/visits/{id:int}/{format}", _serve_export),
    Route("/files/{workspace}/all/{format}", _serve_export),
    Route("/files/{workspace}/letters/{id:int}", _serve_printing),
]
EXCEPTION_HANDLERS = dict.fromkeys(
    (RecordsError, UnreadableError, detectors.DetectorUnavailableError), _handle_error
)
