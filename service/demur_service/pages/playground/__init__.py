"""The page at `/`, where a person can see an opinion. It holds nothing of the model, so it needs no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ASSETS = {path.name: path for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES}
_HEADERS = {
    # The page shows users' names and holds their key, so it may load nothing from elsewhere.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    # The scripts must change together on an upgrade.
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> FileResponse:
    return FileResponse(_STATIC / "index.html", headers=_HEADERS)


@router.get("/playground/{name}")
async def asset(name: str) -> FileResponse:
    if (path := _ASSETS.get(name)) is None:
        raise HTTPException(404, "The playground has no such file.")
    return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix], headers=_HEADERS)
