"""Each study from end to end, with the smallest budget."""

import json

import polars as pl
import pytest
from scipy import stats

import softscore
from softscore.signals.boosting_deep import SEARCH_RANGES
from softscore.signals.transformer import TransformerSignal
from softscore.studies import bert_score, networks
from softscore.studies.context import StudyBudget
from softscore.tuning.search_space import ParameterRange

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def lending_club_tape(data_directory):
    """A thirteenth of the real tape, with its descriptions truncated."""
    tape = pl.read_csv(data_directory / "lending-club/loans-2007-2011.csv.gz", infer_schema=False)
    return tape.gather_every(13).with_columns(pl.col("desc").str.head(330))


@pytest.fixture(scope="module")
def minimal_budget(tiny_encoder_directory):
    return {"trials": 1, "candidates": 2, "epochs": 1, "encoder": tiny_encoder_directory}


def get_measured_rows(metrics, table_key):
    return {label: row["ours"] for label, row in metrics["tables"][table_key]["rows"].items()}


def test_bert_score_study_fills_every_table_and_resumes_from_cache(
    lending_club_tape, minimal_budget, tmp_path, monkeypatch
):
    monkeypatch.setitem(SEARCH_RANGES, "n_estimators", ParameterRange(low=2, high=60))
    calls = []
    tabulate_best_heads = bert_score._tabulate_best_heads

    def record_call(*arguments):
        calls.append(arguments)
        return tabulate_best_heads(*arguments)

    monkeypatch.setattr(bert_score, "_tabulate_best_heads", record_call)
    metrics = softscore.study("bert-score", lending_club_tape, tmp_path, **minimal_budget)
    tables = metrics["tables"]
    numbered_tables = {str(number) for number in (2, 3, 4, *range(6, 14))}
    assert set(tables) == numbered_tables | {"nested", "representative"}
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 5
    assert "0.6644" in page
    assert "1 of the 126" in page
    for table_key in ("2", "3", "4", "8", "9"):
        assert all(row["paper"] for row in tables[table_key]["rows"].values())
    assert 0.55 < get_measured_rows(metrics, "nested")["With it"]["AUC"] < 0.72

    loans_with_text = lending_club_tape.filter(pl.col("desc").str.contains(r"\w"))
    fico = loans_with_text["fico_range_low"].cast(float)
    is_default = loans_with_text["loan_status"].str.contains("Charged")
    expected_ks = stats.ks_2samp(fico.filter(is_default), fico.filter(~is_default)).statistic
    fico_row = get_measured_rows(metrics, "2")["fico_n, mean"]
    assert fico_row["All"] == pytest.approx(fico.mean() + 2, abs=0.2)
    assert fico_row["KS D"] == pytest.approx(expected_ks, abs=0.01)

    # Each loan's BERT score comes from the model of its own test fold, and from no other.
    validation, bert_folds, bert_scores = calls[0]
    for fold_id, bert_fold in enumerate(bert_folds):
        is_from_fold = bert_fold.scores == bert_scores
        assert (is_from_fold == (validation.fold_ids == fold_id)).mean() > 0.99

    monkeypatch.setattr(TransformerSignal, "train_network", None)  # Any new fit would fail.
    assert softscore.study("bert-score", lending_club_tape, **minimal_budget) == metrics


def test_fusion_study_has_five_text_models_three_field_sets_and_fifteen_fusions(
    lending_club_tape, minimal_budget, run_cli_in_process, tmp_path
):
    lending_club_tape.write_csv(tmp_path / "loans.csv")
    flags = [f"--{name}={value}" for name, value in minimal_budget.items()]
    result = run_cli_in_process("study", "fusion", "--data", "loans.csv", "--out", "study", *flags)
    assert "with 70 fields" in result.stdout
    assert "DistilBERT: epoch 1" in result.stderr
    metrics = json.loads((tmp_path / "study/metrics.json").read_text())
    row_counts = {key: len(table["rows"]) for key, table in metrics["tables"].items()}
    assert row_counts == {"alone": 8, "fusions": 15, "stages": 5}
    for row in get_measured_rows(metrics, "fusions").values():
        assert 0.1 <= row["Threshold"] <= 0.5


def test_text_ladder_study_runs_on_any_dated_tape(
    tape_with_predictive_text, minimal_budget, tmp_path
):
    glove_path = tmp_path / "glove.txt"
    glove_path.write_text("desperate 1 0\nsteady 0 1\ncar 0.5 0.5\n")
    near_copies = tape_with_predictive_text.with_columns(
        pl.col("simulated_loan_id") + "b", pl.col("annual_income") + 1
    )
    tape = pl.concat([tape_with_predictive_text, near_copies])
    metrics = softscore.study(
        "text-ladder", tape, tmp_path / "report", glove=glove_path, **minimal_budget
    )
    rows = get_measured_rows(metrics, "ladder")
    assert len(rows) == 27
    assert "need --dictionary were not run" in metrics["budget"][-1]
    for label in ("GloVe, mean", "Word n-grams, BM25", "Encoder, frozen"):
        assert rows[label]["AUC alone"]["value"] > 0.7
        assert rows[label]["Over fields"]["low"] > 0.02
        assert rows[label]["Over fields and n-grams"]["value"] < 0.02


@pytest.mark.parametrize("study_name", ["fusion", "bert-score"])
def test_lending_club_study_rejects_other_tape(tape_with_predictive_text, study_name):
    with pytest.raises(softscore.SoftscoreError, match='no column "desc"'):
        softscore.study(study_name, tape_with_predictive_text)


def test_credit_story_study_has_six_versions_and_paper_split(
    tape, bureau_file, tiny_encoder_directory, tmp_path
):
    options = {"records": bureau_file, "epochs": 1, "encoder": tiny_encoder_directory}
    metrics = softscore.study("credit-story", tape.gather_every(15), tmp_path, **options)
    assert len(get_measured_rows(metrics, "versions")) == 6 + 2  # With the two baselines.
    assert tiny_encoder_directory in metrics["budget"][0]
    sample_sizes = [row["Loans"] for row in get_measured_rows(metrics, "splits").values()]
    assert sample_sizes == pytest.approx([240, 80, 80], abs=5)
    saved_fractions = [row["Saved"] for row in get_measured_rows(metrics, "tokens").values()]
    assert 0 == saved_fractions[0] < saved_fractions[1] < saved_fractions[2]


def test_credit_story_encoder_defaults_to_small_bert(encoder_name):
    from softscore.studies.credit_story_models import build_encoder_signal

    assert build_encoder_signal(StudyBudget()).encoder == encoder_name


def test_networks_study_runs_every_method_on_each_tape_in_directory(
    data_directory, lending_club_tape, tmp_path, monkeypatch
):
    load_graph_signal = networks._load_graph_signal

    def load_smaller_signal(recipe_name):
        signal = load_graph_signal(recipe_name)
        return signal.model_copy(update={"networks": min(signal.networks, 4)})

    monkeypatch.setattr(networks, "_load_graph_signal", load_smaller_signal)
    tape_directory = tmp_path / "tapes"
    for platform in ("nigeria", "lending-club"):
        (tape_directory / platform).mkdir(parents=True)
    nigeria_tape = pl.read_csv(data_directory / "nigeria/trainperf.csv", infer_schema=False)
    nigeria_tape.head(1500).write_csv(tape_directory / "nigeria/trainperf.csv")
    lending_club_tape.gather_every(2).write_csv(
        tape_directory / "lending-club/loans-2007-2011.csv.gz", compression="gzip"
    )
    metrics = softscore.study("networks", tape_directory, tmp_path / "report")
    assert list(get_measured_rows(metrics, "summary")) == ["Lending Club", "Nigeria"]
    methods = get_measured_rows(metrics, "methods: Nigeria")
    assert len(methods) == 21
    assert "Referrals" in methods
    assert all(0.45 < row["Logistic"] < 0.66 for row in methods.values())
    assert "profit: Lending Club" in metrics["tables"]
    assert "profit: Nigeria" not in metrics["tables"]
    stability = get_measured_rows(metrics, "stability")["Lending Club: trees, our contributions"]
    assert stability["With its neighbour"]["low"] > stability["With a stranger"]["high"]
