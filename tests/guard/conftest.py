import pytest

from tests.guard.servers import postgresql, running

NO_WAIT = "--wait", "0"


@pytest.fixture(scope="session")
def new_database():
    with postgresql() as make:
        yield make


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    """A guard that locks after ten misses, and never waits."""
    with running(tmp_path_factory.mktemp("guard"), *NO_WAIT) as server:
        yield server


@pytest.fixture(scope="session")
def postgresql_server(tmp_path_factory, new_database):
    with running(tmp_path_factory.mktemp("guard"), *NO_WAIT, database=new_database()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """What to give a guard of the test's own as its database."""
    return request.getfixturevalue("new_database")() if request.param == "postgresql" else None


@pytest.fixture
def guard(sqlite_server):
    with sqlite_server.guard() as guard:
        yield guard
