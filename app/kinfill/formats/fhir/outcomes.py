"""OperationOutcome, the resource in which FHIR reports errors and warnings."""

from collections.abc import Sequence
from typing import Any, Literal

MEDIA_TYPE = "application/fhir+json"
BASE_URL = "https://kinfill.invalid/fhir/"
"""Of the project's own extensions and code systems. It is a name, and resolves to nothing."""
ERROR_CODES = f"{BASE_URL}CodeSystem/error"


def build_outcome(
    severity: Literal["error", "warning"],
    issue_type: str,
    messages: Sequence[str],
    code: str | None = None,
) -> dict[str, Any]:
    """`issue_type` is of FHIR's IssueType, and `code` is a problem's."""
    coding = {"coding": [{"system": ERROR_CODES, "code": code}]} if code else {}
    return {
        "resourceType": "OperationOutcome",
        "issue": [
            {
                "severity": severity,
                "code": issue_type,
                "details": {**coding, "text": text},
                "diagnostics": text,
            }
            for text in messages
        ],
    }
