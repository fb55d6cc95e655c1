from datetime import datetime

from kinfill.results import FieldSummary
from kinfill.schemas.base import Id, ModelReference, Name, Resource, VersionNumber
from kinfill.schemas.jobs import Job, JobStatus
from kinfill.spec import Frozen, MethodName, ModelSpec

DEFAULT_ALIAS = "default"


class TrainRequest(ModelSpec):
    """A model's spec, with what to call the model and what to train it on."""

    name: Name
    """The same name again makes the next version."""
    dataset: Id
    """The id of the dataset to train on."""
    promote: bool = False
    """Moves the alias `default` to this version when it finishes."""
    spec_from: ModelReference | None = None
    """A version whose spec applies, except for the fields and the columns that are given here."""


class Training(Resource):
    name: str
    """The model's name."""
    version: int
    """The new version's number."""
    job: Job
    """The job that trains it."""


class VersionSummary(Resource):
    name: str
    """The model's name."""
    version: int
    """Its number, counted from 1."""
    status: JobStatus
    """Only a version that has `succeeded` can impute."""
    method: MethodName
    """How it fills."""
    aliases: list[str]
    """The aliases that point at it."""
    dataset: str | None
    """Null for an imported version."""
    job: Job | None
    """Null for an imported version."""
    created_at: datetime
    """When it was requested or imported."""


class Version(VersionSummary):
    spec: ModelSpec
    """What it was trained with, and the rules that training discovered."""
    fields: list[FieldSummary] | None
    """Null until training has succeeded. Their levels need the scope `train`."""


class NamedModel(Resource):
    name: str
    """What other requests call it."""
    aliases: dict[str, int]
    """The version's number, by alias. The bare name means `default`."""
    versions: list[VersionSummary]
    """Oldest first."""
    created_at: datetime
    """When its first version was requested."""


class AliasRequest(Frozen):
    version: VersionNumber
    """The number of a version that has finished training."""


class Alias(Resource):
    name: str
    """The model's name."""
    alias: str
    """The alias."""
    version: int
    """The number of the version that it points at."""
