"""Thumbnails for the Today page."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from redlesion.services import today
from redlesion.web.server import rendering
from redlesion.web.server.files import get_request_actor


def _serve_thumbnail(request: Request) -> Response:
    data = today.read_photograph(get_request_actor(request), request.path_params["id"])
    jpeg, _ = rendering.render_view(data, "thumbnail", preview=False)
    return Response(jpeg, media_type="image/jpeg")


ROUTES = [Route("/files/{workspace}/today/{id:int}", _serve_thumbnail)]
