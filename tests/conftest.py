import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The hub's HTTP client passes this timeout to epoll, which overflows above 24 days.
_MAX_HUB_TIMEOUT_SECONDS = 86_400
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > _MAX_HUB_TIMEOUT_SECONDS:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_MAX_HUB_TIMEOUT_SECONDS)


@pytest.fixture(scope="session")
def data():
    """The labelled public photographs, which are kept outside the repository."""
    directory = Path(
        os.environ.get("REDLESION_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared/data"
    )
    if not directory.is_dir():
        pytest.skip("needs the public data sets in ../shared/data or REDLESION_TEST_DATA")
    return directory


@pytest.fixture(scope="session")
def engine():
    from redlesion.engine import get_shared_engine

    return get_shared_engine()
