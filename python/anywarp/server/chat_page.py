"""The chat page's files."""

import functools
from importlib import resources
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
}

router = APIRouter()


@functools.cache
def _files() -> dict[str, bytes]:
    """Requests pick from this table, so none of their text becomes a path."""
    folder = resources.files(__package__) / "static"
    return {file.name: file.read_bytes() for file in folder.iterdir() if PurePath(file.name).suffix in _MEDIA_TYPES}


def _serve(name: str) -> Response:
    if name not in _files():
        raise HTTPException(404)
    return Response(_files()[name], headers=_HEADERS, media_type=_MEDIA_TYPES[PurePath(name).suffix])


@router.api_route("/", methods=["GET", "HEAD"])
async def page() -> Response:
    return _serve("index.html")


@router.api_route("/static/{name}", methods=["GET", "HEAD"])
async def static_file(name: str) -> Response:
    return _serve(name)
