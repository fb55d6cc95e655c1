"""What a deletion takes with it, and what it leaves."""

from kinfill.schemas.base import Resource
from kinfill.schemas.jobs import JobError, JobStatus


class DeletedVersion(Resource):
    model: str
    """The version, as `name@n`."""
    status: JobStatus
    """Of its training."""
    aliases: list[str]
    """The aliases that go with it. `default` is the one that the bare name means."""


class DeletedImputation(Resource):
    id: str
    """The imputation's id."""
    model: str
    """The version that filled it, as `name@n`."""
    dataset: str
    """The id of the dataset that it filled, which need not be the one being deleted."""
    dataset_name: str | None
    """That dataset's name."""
    analyses: list[str]
    """The ids of its analyses, which go too."""


class CanceledJob(Resource):
    id: str
    """The job's id."""
    kind: str
    """`train`, `imputation` or `analysis`."""
    target: str
    """What it was making: a version as `name@n`, or an imputation's or an analysis's id."""


class RemainingDataset(Resource):
    id: str
    """The dataset's id."""
    name: str | None
    """The dataset's name."""


class DeletionEffects(Resource):
    """Everything that a deletion removes besides its target, and what keeps the rows."""

    deleted_versions: list[DeletedVersion]
    """Oldest first."""
    deleted_model_names: list[str]
    """The models that are left with no version, and so cease to exist."""
    models_losing_default: list[str]
    """The models that stay, but whose bare name gives 404 until `default` is set again."""
    deleted_imputations: list[DeletedImputation]
    """The filled tables, of any dataset."""
    canceled_jobs: list[CanceledJob]
    """The jobs that are queued or running."""
    remaining_models: list[str]
    """The versions, as `name@n`, that still hold some of the same rows as donors."""
    remaining_datasets: list[RemainingDataset]
    """The datasets that still hold some of the same rows."""
    conflict: JobError | None
    """The error that the deletion would give. Null if it is allowed."""
