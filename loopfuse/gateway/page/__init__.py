"""The live page: its files, which anyone may load, and its methods, which hold all of its data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loopfuse.gateway.page.files import page_url, serve_files
from loopfuse.gateway.page.methods import PageMethods

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

__all__ = ["add_page", "page_url"]


def add_page(service: Service) -> None:
    serve_files(service.server)
    PageMethods(service)
