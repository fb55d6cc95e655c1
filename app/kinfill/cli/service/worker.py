"""`kinfill worker`."""

import os
import sys
import time

from kinfill.errors import InvalidInputError


def worker() -> None:
    """Run jobs from KINFILL_BROKER_URL, one at a time. Start one worker for each core."""
    from kinfill.cli.service.startup import require_posix, try_migrating
    from kinfill.logs import configure_logging
    from kinfill.settings import read_settings

    require_posix()
    settings = read_settings()
    if settings.broker_url is None or settings.database_url is None:
        raise InvalidInputError(
            "A worker needs KINFILL_BROKER_URL and KINFILL_DATABASE_URL, the same as the API's."
            " Without a broker, `kinfill serve` runs jobs itself."
        )
    configure_logging(settings.log_level)
    while not try_migrating(settings):
        time.sleep(2)
    os.execv(sys.executable, [sys.executable, "-P", "-m", "kinfill_workers.celery_worker"])
