"""Fixtures that start real servers. Each imports what it needs only when a test asks for it."""

import os
from contextlib import ExitStack, closing

import pytest

# A developer's own settings must never point tests at a real database.
for name in [name for name in os.environ if name.startswith("KINFILL_")]:
    if name != "KINFILL_CACHE_DIR":
        del os.environ[name]

# Without cached bytecode, each of the hundreds of child processes compiles the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

pytest_plugins = ["tests.support.job_fixtures"]

SLOW_DIRECTORIES = ("tests/api", "tests/console", "tests/engine", "tests/faults")


def pytest_collection_modifyitems(items):
    """The slowest directories start first, so that no process is left to finish one alone."""
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW_DIRECTORIES))


def pytest_xdist_make_scheduler(config, log):
    """A directory's tests go to one process, so that they share its servers and trained models."""
    from xdist.scheduler import LoadScopeScheduling

    class ByDirectory(LoadScopeScheduling):
        def _split_scope(self, nodeid):
            directories = nodeid.partition("::")[0].split("/")[:-1]
            return "/".join(directories[:2])  # tests/engine, with its subdirectories

    return ByDirectory(config, log)


@pytest.fixture(scope="session")
def postgres():
    from tests.support.servers import Postgres

    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def redis_server(tmp_path_factory):
    from tests.support.servers import Redis

    with closing(Redis(tmp_path_factory.mktemp("redis"))) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """A new, empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/kinfill.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `kinfill serve` that allows loopback webhooks, shared by all tests: use new names."""
    from tests.support.processes import Server

    with closing(Server(tmp_path_factory.mktemp("server"), webhook_hosts="127.0.0.1")) as server:
        yield server.wait_until_ready()


@pytest.fixture
def auto_close():
    """`own(Server(tmp_path))` ends a process or server when the test ends."""
    with ExitStack() as stack:
        yield lambda resource: stack.enter_context(closing(resource))
