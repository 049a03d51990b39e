import itertools

import psycopg
import pytest
from botocore.config import Config

from stream_constructs.local.http_server import serve
from stream_constructs.sdk import create_client, new_session
from stream_constructs.testing import TableStream
from tests.operations.conftest import new_world  # noqa: F401
from tests.recipes.warehouse.pipeline import Pipeline
from tests.support.data_api import DataApi
from tests.support.servers.postgres import run_postgres

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    with run_postgres() as conninfo:
        yield conninfo


@pytest.fixture
def database(postgres):
    """A connection to a new database, which sorts text as a language does, like Aurora's."""
    name = f"test{next(_numbers)}"
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(
            f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
        )
    with psycopg.connect(postgres, dbname=name, autocommit=True) as connection:
        yield connection


@pytest.fixture
def data_api(postgres):
    return DataApi(postgres)


@pytest.fixture
def data_client(data_api):
    with serve(data_api) as url:
        config = Config(retries={"total_max_attempts": 1}, parameter_validation=False, proxies={})
        yield create_client(new_session(), "rds-data", config, endpoint_url=url)


@pytest.fixture
def pipeline(data_client, database):
    """Makes a pipeline into the test's database, given its columns."""
    return lambda *columns, **options: Pipeline(
        *columns, data_client=data_client, database=database.info.dbname, **options
    )


@pytest.fixture
def table():
    return TableStream()


@pytest.fixture
def query(database):
    return lambda text: database.execute(text).fetchall()
