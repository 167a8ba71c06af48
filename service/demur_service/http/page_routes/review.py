"""What the review page asks so that it need read no cell for itself."""

from fastapi import APIRouter, Depends, Response
from sqlalchemy import Connection

from demur_service.http.store_routes.access import CurrentStore, check_access
from demur_service.http.store_routes.bodies import reply
from demur_service.pages.readings import readings_of
from demur_service.store.identifiers import is_prediction_id
from demur_service.store.inputs import values_of
from demur_service.store.records import load
from demur_service.store.versions import VersionKey, manifest_of

router = APIRouter(prefix="/review", include_in_schema=False, dependencies=[Depends(check_access)])


@router.get("/readings/{prediction_id}")
async def readings(store: CurrentStore, prediction_id: str) -> Response:
    """Null for a row whose inputs were never kept, or have been erased."""

    def read(connection: Connection) -> Response:
        for row in load(connection, [prediction_id] if is_prediction_id(prediction_id) else []):
            if row.instance:
                manifest = manifest_of(connection, VersionKey(row.model, row.version))
                return reply(readings_of(manifest.views, values_of(row.instance)))
        return reply(None)

    return await store.read(read)
