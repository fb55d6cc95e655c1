"""Imputation as a service."""

from importlib import import_module
from typing import TYPE_CHECKING

from kinfill.errors import (
    ConflictError,
    CorruptModelError,
    ForbiddenError,
    InvalidInputError,
    KinfillError,
    LimitExceededError,
    NotFoundError,
    RateLimitedError,
    RetryLaterError,
    UnauthorizedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from kinfill.client.client import Client
    from kinfill.client.errors import ImputationWarning, JobFailedError, WaitTimeoutError
    from kinfill.estimator import Imputer

__all__ = [
    "Client",
    "ConflictError",
    "CorruptModelError",
    "ForbiddenError",
    "ImputationWarning",
    "Imputer",
    "InvalidInputError",
    "JobFailedError",
    "KinfillError",
    "LimitExceededError",
    "NotFoundError",
    "RateLimitedError",
    "RetryLaterError",
    "UnauthorizedError",
    "UnavailableError",
    "WaitTimeoutError",
]

# Imported on first use: a client needs no scikit-learn, and the server no client.
_LAZY_MODULES = {
    "Client": "client.client",
    "ImputationWarning": "client.errors",
    "Imputer": "estimator",
    "JobFailedError": "client.errors",
    "WaitTimeoutError": "client.errors",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
