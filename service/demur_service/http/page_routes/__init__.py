"""The pages, and the routes that only they call. These are no part of the API, and may change with them."""

from fastapi import FastAPI

from demur_service import pages


def add_to(api: FastAPI, *, has_store: bool) -> None:
    api.include_router(pages.router)
