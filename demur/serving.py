"""`demur.create_app`."""

import os
from typing import Any

from fastapi import FastAPI

from demur_service.http.app import embeddable_app
from demur_service.settings import Settings


def create_app(model: str | os.PathLike[str] | None = None, **settings: Any) -> FastAPI:
    """The service as an ASGI application, to mount in your own or to run under your own server.

    `model` is a file or a folder. Each `DEMUR_` variable is a keyword in lower case, such as `store` or
    `api_keys`, and what isn't given comes from the environment. The models are loaded before this returns.
    """
    return embeddable_app(Settings.from_options(model=model, **settings))
