from kinfill.api.routing import (
    ContextDep,
    IdempotentContextDep,
    PagingDep,
    create_guarded_router,
    describe_operation,
)
from kinfill.schemas.base import Id, Page
from kinfill.schemas.erasures import Erasure, ErasureRequest
from kinfill.services.resources import erasures

router = create_guarded_router("erasures")


@router.post("/erasures", status_code=202, **describe_operation("Erase people", "admin"))
def create_erasure(context: IdempotentContextDep, request: ErasureRequest) -> Erasure:
    """Removes their rows from every dataset of the project, retrains the versions that hold them,
    and recomputes the imputations and analyses of both. Ids and names stay. It cannot be undone.
    """
    return erasures.submit_erasure(context, request)


@router.get("/erasures", **describe_operation("List erasures", "admin"))
def list_erasures(context: ContextDep, paging: PagingDep) -> Page[Erasure]:
    return erasures.list_erasures(context, paging)


@router.get("/erasures/{id}", **describe_operation("Get an erasure's report", "admin"))
def get_erasure(context: ContextDep, id: Id) -> Erasure:
    return erasures.get_erasure(context, id)
