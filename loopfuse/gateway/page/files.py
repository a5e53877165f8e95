"""Serves `static/` as it is, under headers that let a browser load and run nothing else."""

from __future__ import annotations

from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

from loopfuse.gateway.server import PublicHandler, Server

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def serve_files(server: Server) -> None:
    for file in (files(__package__) / "static").iterdir():
        if content_type := _TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/page/{file.name}"
            server.add_public_route(path, _handler(file.read_bytes(), content_type))


def page_url(host: str, port: int) -> str:
    """Where a browser on this machine finds the page of a gateway that listens at this address."""
    if host in ("0.0.0.0", "::"):
        host = "localhost"
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _handler(body: bytes, content_type: str) -> PublicHandler:
    async def serve(request: web.BaseRequest) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=_HEADERS)

    return serve
