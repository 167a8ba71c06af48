"""The pages, and the routes that only they call. These are no part of the API, and may change with them."""

from fastapi import FastAPI

from demur_service import pages
from demur_service.http.page_routes import playground


def add_to(api: FastAPI, *, has_store: bool) -> None:
    api.include_router(pages.router)
    api.include_router(playground.router)
    if has_store:
        from demur_service.http.page_routes import review  # a server without one needn't load SQLAlchemy

        api.include_router(review.router)  # before the page's files, which would take its paths
        api.include_router(pages.review_router)
