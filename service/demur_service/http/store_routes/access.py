"""Who may read stored rows and write labels: a review key's holder, and never a page on another site."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request

from demur_service.http.dependencies import CurrentService, authorization
from demur_service.refusals import Forbidden, Unauthorized
from demur_service.store.live_store import Store


async def check_access(request: Request, service: CurrentService) -> None:
    host = request.headers.get("host", "")
    if _is_from_another_site(request, host):
        raise Forbidden("a page on another site can't use this route")
    if service.review_keys.required:
        if not service.review_keys.accepts(authorization(request)):
            raise Unauthorized(
                "this route needs a review key, sent as 'Authorization: Bearer KEY'; it is one of "
                "DEMUR_REVIEW_KEYS or, if none was set, in the server's log"
            )
    elif service.keys.required:
        raise Unauthorized("this server has API keys but no review key, so set DEMUR_REVIEW_KEYS to use this")
    elif _is_from_the_network(request):
        raise Unauthorized("from another machine this route needs a review key, so set DEMUR_REVIEW_KEYS")
    elif not _is_own_name(host, service.settings.review_hosts):
        raise Forbidden("under this host name, this route needs DEMUR_REVIEW_KEYS or DEMUR_REVIEW_HOSTS")


async def _store(service: CurrentService) -> Store:
    assert service.store
    return service.store


CurrentStore = Annotated[Store, Depends(_store)]


def _is_from_another_site(request: Request, host: str) -> bool:
    """A browser says so itself over HTTPS and on localhost. Elsewhere it names the page's origin."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != host.lower()


def _is_from_the_network(request: Request) -> bool:
    """`demur serve` makes a key for such an address, but `create_app` isn't told where it will listen."""
    with suppress(ValueError):
        return not ip_address((request.scope.get("server") or [""])[0].removeprefix("::ffff:")).is_loopback
    return False


def _is_own_name(host: str, allowed: str) -> bool:
    """A site can point its own name at this server, and is then of one origin with it (DNS rebinding).

    It can't do so with an address, or with a name that public DNS doesn't hold.
    """
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        listed = {each.strip().lower() for each in allowed.split(",")}
        return "." not in name or name.endswith(".localhost") or name in listed or bool(ip_address(name))
    return False
