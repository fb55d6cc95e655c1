"""Every setting. Each is read from the environment as KINFILL_<NAME>."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

from pydantic import PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from kinfill.errors import InvalidInputError

MIB = 2**20
GIB = 2**30
_REDIS_SCHEMES = ("redis://", "rediss://", "redis+socket://")
_HOST_PATTERN = r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[1-9][0-9]{0,4})?"
_TLS_FILE_PARAMETERS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="KINFILL_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    # URLs may hold passwords, so they stay out of reprs.
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    admin_key: SecretStr | None = None
    data_dir: Path = Path("kinfill-data")
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    webhook_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    model_cache_bytes: PositiveInt = 2 * GIB
    database_grace_seconds: PositiveFloat = 300
    max_waiting_requests: PositiveInt = 256
    audit_days: PositiveInt | None = None
    drain_seconds: PositiveInt = 20

    max_upload_bytes: PositiveInt = GIB
    max_decompressed_bytes: PositiveInt = GIB
    max_rows: PositiveInt = 10_000_000
    max_columns: PositiveInt = 5_000
    max_cells: PositiveInt = 200_000_000
    max_levels: PositiveInt = 10_000
    max_nesting: PositiveInt = 32
    max_read_memory_bytes: PositiveInt = 8 * GIB
    max_read_expansion: PositiveInt = 100
    max_request_bytes: PositiveInt = 64 * MIB

    max_queued_jobs: PositiveInt = 10_000
    imputation_chunk_rows: PositiveInt = 20_000
    embedded_jobs: PositiveInt = 1
    job_threads: PositiveInt | None = None
    lease_seconds: PositiveFloat = 30
    sweep_seconds: PositiveFloat = 5
    job_seconds: PositiveFloat = 6 * 3600
    job_memory_bytes: PositiveInt = 8 * GIB
    worker_health_file: Path | None = None

    @property
    def admin_key_path(self) -> Path:
        """Where the first start keeps the key that it makes when `admin_key` is unset."""
        return self.data_dir / "admin.key"

    @field_validator("cors_origins", "webhook_hosts", mode="before")
    @classmethod
    def _split_list(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("webhook_hosts")
    @classmethod
    def _normalise_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        for position, host in enumerate(hosts, 1):
            if not re.fullmatch(_HOST_PATTERN, host.lower()):
                raise ValueError(
                    f"entry {position} must be HOST or HOST:PORT in ASCII, with no scheme, path or "
                    "wildcard, and with an IPv6 address in brackets"
                )
        return tuple(host.lower() for host in hosts)

    @field_validator("broker_url")
    @classmethod
    def _require_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(_REDIS_SCHEMES):
            raise ValueError(f"it must start with one of {', '.join(_REDIS_SCHEMES)}")
        return url

    @field_validator("broker_url")
    @classmethod
    def _require_tls_files(cls, url: SecretStr | None) -> SecretStr | None:
        query = url.get_secret_value().partition("?")[2] if url else ""
        for name, value in parse_qsl(query):
            if name in _TLS_FILE_PARAMETERS and not os.access(value, os.R_OK):
                raise ValueError(f"{name} names {value}, which cannot be read")
        return url

    @field_validator("log_level", mode="before")
    @classmethod
    def _lower_level(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value


def read_settings(data_dir: Path | None = None) -> Settings:
    """For a command: a bad value is refused by the name of its variable."""
    if data_dir is not None:
        os.environ["KINFILL_DATA_DIR"] = str(data_dir)  # child processes read it too
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"KINFILL_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise InvalidInputError(" ".join(problems)) from None
