"""Who may read and who may change."""

from hashlib import sha256
from hmac import compare_digest

from aiohttp import web
from aiohttp.typedefs import Handler

from pat_monitor.config.site import Http, is_loopback
from pat_monitor.web.keys import OPEN, STATION, WHO
from pat_monitor.web.replies import refusal

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def token_hash(token: str) -> str:
    # Tokens are long and random, so they need no slow hash.
    return "sha256:" + sha256(token.encode(errors="replace")).hexdigest()


def _holder(request: web.Request, http: Http) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    given = token_hash(token.strip()) if scheme.lower() == "bearer" else ""
    return next((name for name, known in http.tokens.items() if compare_digest(known, given)), None)


def _reads_freely(request: web.Request, http: Http) -> bool:
    # Another site's page can reach loopback by pointing its own name there, but the Host header shows it.
    host = request.host if request.host.endswith("]") else request.host.rsplit(":", 1)[0]
    local = is_loopback(host.strip("[]")) and not any(name in request.headers for name in _PROXY_HEADERS)
    return http.read_without_token or (http.on_loopback and local)


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    http = request.app[STATION].setup.site.http
    if (who := _holder(request, http)) is not None:
        request[WHO] = who
    elif request.method not in ("GET", "HEAD"):
        return refusal(401, "A change needs a valid token. `pat-monitor token NAME` makes one.")
    elif request.match_info.route.resource not in request.app[OPEN] and not _reads_freely(request, http):
        return refusal(401, "Reading needs a valid token here. `pat-monitor token NAME` makes one.")
    return await handler(request)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers.pop("Server", None)
