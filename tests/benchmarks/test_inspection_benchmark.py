import pytest
from support import ROOT

from benchmarks import inspection
from benchmarks.inspection_cases import split_cases


def test_documented_held_out_result_is_current():
    cases = split_cases()["held-out"]
    table = inspection.diagnose_cases(cases)
    assert len(table) == len(cases)
    assert inspection.format_summary("held-out", table) in (ROOT / "docs/inspect.md").read_text()


@pytest.mark.parametrize(("name", "trains"), [("mlp he relu 6", True), ("mlp layer ×1e4", False)])
def test_training_reproduces_a_label(name, trains):
    (case,) = (case for case in split_cases()["held-out"] if case.name == name)
    assert (inspection.measure_accuracy(case) >= inspection.MIN_ACCURACY) == trains
