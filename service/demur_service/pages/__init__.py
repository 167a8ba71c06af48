"""The browser pages' files. They hold nothing of a model or a row, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, RedirectResponse

_FOLDER = Path(__file__).parent
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # A page shows users' text and holds their key, so it may load nothing from elsewhere.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    # The scripts must change together on an upgrade.
    "Cache-Control": "no-cache",
}
# Another site could frame the review page, and steer a reviewer's clicks.
_NOT_IN_FRAMES = {"X-Frame-Options": "DENY"}

router = APIRouter(include_in_schema=False)
review_router = APIRouter(include_in_schema=False)
"""Only for a server with a store."""


@router.get("/")
async def playground() -> FileResponse:
    return FileResponse(_FOLDER / "playground" / "index.html", headers=_HEADERS)


@review_router.get("/review")
async def review() -> FileResponse:
    return FileResponse(_FOLDER / "review" / "index.html", headers=_HEADERS | _NOT_IN_FRAMES)


@review_router.get("/review/")
async def review_with_slash(request: Request) -> RedirectResponse:
    """The page's addresses are relative, and so is this one, for a prefix that only a proxy knows."""
    return RedirectResponse(f"../review?{request.url.query}".removesuffix("?"))


def _serve_files(on: APIRouter, folder: str) -> None:
    files = {path.name: path for path in (_FOLDER / folder).iterdir() if path.suffix in _MEDIA_TYPES}

    @on.get(f"/{folder}/{{name}}")
    async def file(name: str) -> FileResponse:
        if (path := files.get(name)) is None:
            raise HTTPException(404, "The page has no such file.")
        return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix], headers=_HEADERS)


_serve_files(router, "shared")
_serve_files(router, "playground")
_serve_files(review_router, "review")
