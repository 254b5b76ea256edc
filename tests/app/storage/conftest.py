from contextlib import closing

import pytest

from app.config.loading import parse_plant
from app.storage.database import open_database


@pytest.fixture
def database(tmp_path, database_section):
    with closing(open_database(parse_plant(database_section, tmp_path))) as opened:
        yield opened
