import pytest
from options_table import TOOLBOXES, fresh_table_of, page_of


@pytest.mark.parametrize("toolbox", TOOLBOXES)
def test_every_parameter_of_upstreams_is_accounted_for_in_the_docs(toolbox):
    page, faults = fresh_table_of(toolbox)
    assert faults == []
    assert page.splitlines() == page_of(toolbox).read_text().splitlines(), "run tests/upstream/options_table.py"
