from kinfill.api.routing import (
    IdempotentContextDep,
    RuntimeDep,
    create_guarded_router,
    describe_operation,
)
from kinfill.schemas.base import Id
from kinfill.schemas.datasets import Dataset
from kinfill.schemas.pivots import PivotRequest
from kinfill.services.resources import pivots

router = create_guarded_router("datasets")


@router.post(
    "/datasets/{id}/pivot",
    status_code=201,
    **describe_operation("Pivot a long table", "train", errors=(409,)),
)
def pivot_dataset(
    context: IdempotentContextDep, runtime: RuntimeDep, id: Id, request: PivotRequest
) -> Dataset:
    """Makes a new dataset with a row per subject and period, and a column per variable.

    A subject has every period from its first value to its last, and no other.
    """
    return pivots.pivot_dataset(context, runtime.file_pool, id, request)
