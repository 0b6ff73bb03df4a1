"""The benches of the search tests, and the command line."""

import pytest
from click.testing import CliRunner

from hookline.cli import main
from tests.search.conftest import any_bench, bench, make_bench, proxied  # noqa: F401


@pytest.fixture
def cli():
    def run(*args):
        return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)

    return run
