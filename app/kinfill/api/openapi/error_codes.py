"""Every error code, by the HTTP status that carries it."""

PROBLEM_CODES: dict[int, dict[str, str]] = {
    400: {"cut_off": "The connection closed before the body had arrived."},
    401: {"unauthorized": "The API key is missing, unknown, revoked or expired."},
    403: {
        "forbidden": "The key's scope does not allow this.",
        "donor_share": "The model lets one donor give more than half of a row, so filling more "
        "than half of a record needs the scope `train`.",
    },
    404: {
        "not_found": "No route has this path.",
        "dataset_not_found": "The key's project has no such dataset.",
        "model_not_found": "The key's project has no such model.",
        "version_not_found": "The model has no such version or alias.",
        "imputation_not_found": "The key's project has no such imputation.",
        "analysis_not_found": "The key's project has no such analysis.",
        "erasure_not_found": "The key's project has no such erasure.",
        "job_not_found": "The key's project has no such job.",
        "key_not_found": "There is no such key that the caller may manage.",
        "webhook_not_found": "The key's project has no such webhook.",
        "data_deleted": "The data was deleted while the request was reading it.",
    },
    405: {"method_not_allowed": "The path does not take this method. See the `Allow` header."},
    408: {"request_timeout": "The body stopped arriving for a minute."},
    409: {
        "model_not_ready": "The version has not finished training.",
        "version_in_use": "An alias points at the version. Move or delete the alias first.",
        "job_finished": "The job has succeeded or failed, so it cannot be canceled.",
        "job_not_succeeded": "The result is missing because its job has not succeeded.",
        "corrupt_model": "The stored model is damaged. Train it again, or import a copy.",
        "too_many_webhooks": "The project has 20 webhooks already.",
        "corrupt_data": "Stored data is damaged. Restore it from a backup.",
    },
    413: {"limit_exceeded": "The request or its answer is past the limit that `detail` names."},
    422: {
        "invalid_request": "A field or parameter does not match its schema.",
        "invalid_json": "The body is not JSON.",
        "invalid_input": "The request matches its schema, but cannot be used as it is.",
        "invalid_record": "A record holds a value that its column cannot take, such as text in a "
        "column of numbers.",
        "invalid_spec": "A rule names an unknown column, contradicts another rule, or does not "
        "hold in the dataset.",
        "invalid_analysis": "The analysis cannot be fitted as it is specified.",
        "invalid_resource": "A FHIR resource is malformed. `detail` has its line or entry, and the "
        "element's path.",
        "unknown_code": "The model has no variable for a `code`.",
        "not_long": "The dataset does not have a row per measurement.",
        "too_many_records": "`records` or `history` has more rows than one request may hold.",
        "unreadable_file": "The file is damaged, or is not of a supported format.",
        "empty_file": "The file holds no rows.",
        "ambiguous_file": "The file can be read in two ways. `errors` names the read option that "
        "settles it.",
        "column_mismatch": "The file to append has other columns than the dataset.",
        "type_mismatch": "A column of the file to append holds another kind of value than the "
        "dataset's. `errors` lists each such column.",
        "corrupt_model": "The file is not a complete exported model.",
        "unfit_for_inference": "The draws cannot be pooled: they are best guesses, a single draw, "
        "or from the method `lrehalf`.",
        "webhook_host_not_allowed": "The URL's host is not in `KINFILL_WEBHOOK_HOSTS`.",
        "unsupported_character": "The database's encoding is not UTF8, and lacks a character of "
        "a name.",
        "idempotency_key_reused": "The `Idempotency-Key` was used for a different request.",
    },
    429: {
        "rate_limited": "The key's rate limit is used up.",
        "queue_full": "The job queue is full.",
    },
    500: {
        "internal_error": "The service failed. Its log has the cause under `request_id`.",
        "database_permission_denied": "The service's PostgreSQL role has lost a privilege.",
    },
    503: {
        "starting": "The service is still starting.",
        "overloaded": "Too many requests are waiting.",
        "dataset_rewritten": "An erasure changed the dataset while the request was reading it.",
        "database_read_only": "The database accepts no writes, as during a failover.",
        "database_unavailable": "The database cannot be reached.",
    },
    507: {"storage_full": "A disk is full. Nothing was stored."},
}

# A failed job may also have any code of a problem.
JOB_CODES = {
    "nothing_to_learn": "Every column is an identifier, is free text, or has too few values.",
    "wrong_columns": "The table has none of the model's columns.",
    "drift_detected": "A column is in another unit or coding than in training. `errors` has an "
    "entry for each. See `on_drift`.",
    "erasure_interrupted": "An erasure deleted the result, and ended before recomputing it. The "
    "project's next erasure recomputes it.",
    "out_of_memory": "The job exceeded `KINFILL_JOB_MEMORY_BYTES`, or the machine's memory.",
    "out_of_time": "The job exceeded `KINFILL_JOB_SECONDS`.",
    "worker_lost": "The process that ran the job died on every attempt.",
}


def format_code_list(codes: dict[str, str]) -> str:
    """A Markdown list."""
    return "\n".join(f"- `{code}`: {description}" for code, description in codes.items())
