"""The routes of a server that has a store."""

from fastapi import APIRouter, Depends

from demur_service.http.store_routes import feedback, predictions, review_page, reviews
from demur_service.http.store_routes.access import check_access

router = APIRouter(tags=["Store"], dependencies=[Depends(check_access)])
for _part in (predictions, reviews, feedback, review_page):
    router.include_router(_part.router)
