import pytest

import softscore
from softscore import SoftscoreError

pytestmark = pytest.mark.integration


def test_report_replaces_only_report_of_same_kind(model, holdout_tape, tmp_path):
    for _ in range(2):
        softscore.monitor(model, holdout_tape, tmp_path)
    expected_metrics = (tmp_path / "metrics.json").read_bytes()
    with pytest.raises(SoftscoreError, match="would be overwritten"):
        softscore.document(model, tmp_path)
    assert (tmp_path / "metrics.json").read_bytes() == expected_metrics
