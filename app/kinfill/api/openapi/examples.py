"""An example of every request and response, by schema name.

The requests succeed in the order of a workflow that starts from `CSV_EXAMPLE`, given its ids.
"""

from typing import Any

_TIME = "2027-01-04T09:30:00Z"
_DATASET_ID = "ds_8c1f04b7a9e35d62c0f1b4a7"
_IMPUTATION_ID = "imp_3e9a7c50d1b84f26e7a09c3d"
_ANALYSIS_ID = "ana_97b3e0d4a1c65f28b0e7d3c9"
_KEY_ID = "key_61d0b5f2c8a74e93b1d6f0a2"
_JOB = {
    "id": "job_b27e41c9f0a35d86e4c1a9f3",
    "kind": "train",
    "status": "succeeded",
    "progress": 1.0,
    "error": None,
    "created_at": _TIME,
    "finished_at": "2027-01-04T09:30:02Z",
}
_DATASET = {
    "id": _DATASET_ID,
    "name": "diabetes.csv",
    "rows": 442,
    "column_count": 3,
    "created_at": _TIME,
}
_VERSION = {
    "name": "diabetes",
    "version": 1,
    "status": "succeeded",
    "method": "auto",
    "aliases": ["default"],
    "dataset": _DATASET_ID,
    "job": _JOB,
    "created_at": _TIME,
}
_RULES = {"ldl": {"missing": [999], "min": 20}}
_IMPUTATION = {
    "id": _IMPUTATION_ID,
    "job": _JOB | {"kind": "imputation"},
    "model": "diabetes@1",
    "dataset": _DATASET_ID,
    "draws": 20,
    "mode": "draw",
    "seed": 7,
    "created_at": _TIME,
}
_TERMS = {
    "age": {
        "estimate": -3.1,
        "std_error": 1.617,
        "df": 9.966,
        "fmi": 0.504,
        "ci_low": -6.704,
        "ci_high": 0.504,
        "p_value": 0.084,
    }
}
_KEY = {
    "id": _KEY_ID,
    "name": "intake form",
    "scope": "impute",
    "project": "default",
    "rate_limit": 600,
    "expires_at": None,
    "revoked_at": None,
    "created_at": _TIME,
}

CSV_EXAMPLE = (
    "age,sex,ldl\n59,2,93\n48,1,103\n72,2,\n24,1,88\n50,1,125\n23,1,65\n36,2,100\n66,2,145\n"
    "60,2,\n29,1,91\n41,2,\n56,1,132\n53,1,118\n33,2,79\n68,1,139\n45,2,112\n"
)
ID_EXAMPLES = {
    "datasets": _DATASET_ID,
    "imputations": _IMPUTATION_ID,
    "analyses": _ANALYSIS_ID,
    "jobs": _JOB["id"],
    "keys": _KEY_ID,
    "erasures": "era_4d7a1e90c3b56f82a0d9e1c7",
    "webhooks": "hook_a5c82e1f7b04d936c1e8f5b0",
}
_WEBHOOK_REQUEST = {"url": "https://etl.example.org/kinfill", "events": ["job.succeeded"]}
_WEBHOOK = {
    "id": ID_EXAMPLES["webhooks"],
    **_WEBHOOK_REQUEST,
    "disabled_at": None,
    "created_at": _TIME,
}

PARAMETER_EXAMPLES = {"name": "diabetes", "model": "diabetes", "version": "1", "alias": "staging"}

EXAMPLES: dict[str, Any] = {
    "ImputeRequest": {
        "model": "diabetes",
        "records": [{"age": 59, "sex": 2, "ldl": None}],
        "seed": 7,
    },
    "ImputeResponse": {
        "model": "diabetes@1",
        "seed": 7,
        "results": [
            {
                "record": {"age": 59, "sex": 2, "ldl": 93},
                "imputed": ["ldl"],
                "unfilled": {},
                "warnings": [],
            }
        ],
    },
    "DatasetSummary": _DATASET,
    "Dataset": _DATASET
    | {
        "columns": [
            {"name": "age", "type": "integer", "missing": 0, "min": 26, "max": 78},
            {"name": "sex", "type": "integer", "missing": 0, "min": 1, "max": 2},
            {"name": "ldl", "type": "integer", "missing": 134, "min": 42, "max": 242},
        ],
        "warnings": [],
    },
    "GapMap": {"columns": ["age", "ldl"], "shares": [[0.0, 0.0], [0.1, 0.55]]},
    "DatasetDeletion": {
        "id": _DATASET_ID,
        "remaining_models": ["diabetes@1"],
        "deleted_models": [],
        "deleted_imputations": [_IMPUTATION_ID],
    },
    "DeletionEffects": {
        "deleted_versions": [
            {"model": "diabetes@1", "status": "succeeded", "aliases": ["default"]}
        ],
        "deleted_model_names": ["diabetes"],
        "models_losing_default": [],
        "deleted_imputations": [
            {
                "id": _IMPUTATION_ID,
                "model": "diabetes@1",
                "dataset": _DATASET_ID,
                "dataset_name": "diabetes.csv",
                "analyses": [_ANALYSIS_ID],
            }
        ],
        "canceled_jobs": [],
        "remaining_models": [],
        "remaining_datasets": [{"id": _DATASET_ID, "name": "diabetes.csv"}],
        "conflict": None,
    },
    "Preview": {
        "columns": [{"name": "ldl", "type": "integer", "missing": 1, "min": 93, "max": 93}],
        "rows": [["93"], [None]],
        "row_count": 2,
        "options": {"sheet": "2026", "skip_rows": 0, "header_rows": 1},
        "choices": {"sheet": ["2025", "2026"]},
        "warnings": [],
    },
    "ErasureRequest": {"column": "mrn", "values": ["A-17"]},
    "Erasure": {
        "id": ID_EXAMPLES["erasures"],
        "job": _JOB | {"kind": "erasure"},
        "column": "mrn",
        "rewritten": [
            {"kind": "dataset", "id": _DATASET_ID, "action": "rows_removed", "rows": 1},
            {"kind": "model", "id": "diabetes@1", "action": "retrained"},
            {"kind": "imputation", "id": _IMPUTATION_ID, "action": "recomputed"},
        ],
        "unchecked": [],
        "unmatched": [],
        "wiped": True,
        "created_at": _TIME,
    },
    "TrainRequest": {"name": "diabetes", "dataset": _DATASET_ID, "columns": _RULES},
    "PivotRequest": {"period": "1d", "aggregate": "last"},
    "ModelSpec": {"columns": _RULES},
    "SpecCheck": {
        "errors": [
            {"pointer": "/columns/ldl/min", "detail": "Column 'ldl': `min` is above `max`."}
        ],
        "warnings": [],
    },
    "Training": {
        "name": "diabetes",
        "version": 1,
        "job": _JOB | {"status": "queued", "progress": 0.0, "finished_at": None},
    },
    "NamedModel": {
        "name": "diabetes",
        "aliases": {"default": 1},
        "versions": [_VERSION],
        "created_at": _TIME,
    },
    "VersionSummary": _VERSION,
    "Version": _VERSION
    | {
        "spec": {"method": "auto", "columns": _RULES},
        "fields": [{"name": "ldl", "type": "integer", "role": "impute", "levels": None}],
    },
    "Report": {
        "method": "auto",
        "rows": 442,
        "donors": 442,
        "fit_for_inference": True,
        "columns": [
            {
                "name": "ldl",
                "type": "integer",
                "missing_share": 0.3,
                "held_out_cells": 308,
                "metric": "rmse",
                "error": 26.5,
                "baseline_error": 30.4,
                "coverage": 0.9,
                "distribution": None,
            }
        ],
        "patterns": [{"columns": ["ldl"], "rows": 134, "share": 0.3}],
        "warnings": [],
    },
    "TrafficDrift": {
        "model": "diabetes@1",
        "since": "2027-01-03T09:00:00Z",
        "records": 200,
        "status": "incompatible",
        "drift": {
            "ldl": {
                "status": "incompatible",
                "reason": "Column 'ldl' has values that are about 0.0259 (1/38.6) times those in "
                "training, which suggests another unit.",
                "factor": 0.0259,
                "count": 150,
                "distance": 0.67,
                "missing_share": 0.25,
                "training_missing_share": 0.3,
                "unseen_share": 0.0,
                "impossible_share": 1.0,
                "histogram": {
                    "labels": ["≤ 100", "101 to 127", "> 127"],
                    "training": [0.33, 0.34, 0.33],
                    "current": [1.0, 0.0, 0.0],
                },
            }
        },
    },
    "AliasRequest": {"version": 1},
    "Alias": {"name": "diabetes", "alias": "staging", "version": 1},
    "Job": _JOB,
    "ImputationRequest": {"model": "diabetes", "dataset": _DATASET_ID, "draws": 20, "seed": 7},
    "ImputationSummary": _IMPUTATION,
    "Imputation": _IMPUTATION
    | {
        "outcome": {
            "rows": 442,
            "filled": {"ldl": 134},
            "unfilled": {},
            "problem_rows": 0,
            "problems": [],
            "warnings": [],
        }
    },
    "PoolRequest": {
        "estimates": [{"age": -3.1}, {"age": -2.2}, {"age": -4.0}],
        "variances": [{"age": 1.5}, {"age": 1.2}, {"age": 1.9}],
        "df_complete": 116,
    },
    "PoolResponse": {"terms": _TERMS},
    "AnalysisRequest": {
        "imputation": _IMPUTATION_ID,
        "family": "linear",
        "outcome": "ldl",
        "terms": ["age", "sex", ["age", "sex"]],
    },
    "Analysis": {
        "id": _ANALYSIS_ID,
        "job": _JOB | {"kind": "analysis"},
        "imputation": _IMPUTATION_ID,
        "family": "linear",
        "outcome": "ldl",
        "requested_terms": ["age"],
        "terms": _TERMS,
        "rows": 442,
        "warnings": [],
        "created_at": _TIME,
    },
    "WebhookRequest": _WEBHOOK_REQUEST,
    "Webhook": _WEBHOOK,
    "NewWebhook": _WEBHOOK | {"secret": "whsec_..."},
    "WebhookDelivery": {
        "id": "msg_a05c8e31f7d24b69c1e8f305",
        "message": {
            "type": "job.succeeded",
            "timestamp": _TIME,
            "data": {
                "project": "default",
                "job": _JOB["id"],
                "kind": "train",
                "status": "succeeded",
                "error_code": None,
                "model": "diabetes@1",
            },
        },
        "status": "delivered",
        "attempts": 1,
        "response_status": 204,
        "error": None,
        "last_attempt_at": _TIME,
        "next_attempt_at": None,
        "created_at": _TIME,
    },
    "KeyRequest": {"name": "intake form", "scope": "impute", "rate_limit": 600},
    "Key": _KEY,
    "NewKey": _KEY | {"key": "kf_..."},
    "AuditEvent": {
        "at": _TIME,
        "action": "impute",
        "key_id": _KEY_ID,
        "key_name": "intake form",
        "request_id": "5f0c9a1e7b3d4c28a6e1",
        "target": None,
        "model": "diabetes@1",
        "seed": 7,
        "records": 1,
        "fields": ["ldl"],
    },
    "Health": {"status": "ready"},
}
