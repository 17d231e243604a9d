"""These tests need one generation of upstream's packages: run them through `with_peer`, of bench/peers.sh."""

import pytest
from generated_data import write_data


def pytest_addoption(parser):
    parser.addoption("--all-recipes", action="store_true", help="every small recipe, and not one of each task")


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    write_data(folder := tmp_path_factory.mktemp("data"))
    return folder


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
