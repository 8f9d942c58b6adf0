"""The live page's files. They hold no data, so they need no token."""

from pathlib import Path

from aiohttp import web
from aiohttp.web_urldispatcher import AbstractResource

_FOLDER = Path(__file__).with_name("static")


def add_page(router: web.UrlDispatcher) -> set[AbstractResource | None]:
    async def index(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_FOLDER / "index.html")

    return {router.add_get("/", index).resource, router.add_static("/static", _FOLDER)}
