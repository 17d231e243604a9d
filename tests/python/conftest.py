import signal

import pytest
from support import seed_everything

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it as ignored.


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seed_everything()
