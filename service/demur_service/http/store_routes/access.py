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
    if service.keys.required or service.review_keys.required:
        if not (service.review_keys.required and service.review_keys.accepts(authorization(request))):
            raise Unauthorized(
                "this route needs one of DEMUR_REVIEW_KEYS, sent as 'Authorization: Bearer KEY'"
            )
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


def _is_own_name(host: str, allowed: str) -> bool:
    """A site can point its own name at this server, and is then of one origin with it (DNS rebinding).

    It can't do so with an address, or with a name that public DNS doesn't hold.
    """
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        listed = {each.strip().lower() for each in allowed.split(",")}
        return "." not in name or name.endswith(".localhost") or name in listed or bool(ip_address(name))
    return False
