import subprocess
import sys

import pytest

from softscore.data.lexicon import value_matches


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("CHGOFF|Charged Off|Charged off (fraud)|castigado|5-Macet|Nợ xấu|違約|NPA", ["bad"]),
        ("P I F|Fully Paid|good loan|lunas|已结清|未违约|kein Ausfall|quitado", ["good"]),
        ("Current|Late (31-120 days)|FinalPaymentInProgress|belum lunas|未结清", ["open"]),
        ("Cancelled|rechazado|Từ chối|not approved", ["void"]),
        ("G|B|R|closed|cancelado|partly paid|paid 50%|paid late|never late|", []),
    ],
)
def test_outcome_has_at_most_one_class(labels, expected):
    for label in labels.split("|"):
        classes = [name for name in ("bad", "good", "open", "void") if value_matches(name, label)]
        assert classes == expected, label


@pytest.mark.parametrize(
    ("value_class", "members", "others"),
    [
        ("yes", "1|True|Y|Sí|có|是", "-1|2|no"),
        ("no", "0|FALSE|Não|tidak|否", "none|1"),
        ("approved", "Approved|aprobado|通过", "not approved"),
        ("sex", "M|nữ|Laki-laki|女|weiblich", "3M|F3"),
        ("sex_code_pair", "l p|h m", "f w"),
        ("marital_status", "Casado(a)|belum kawin|已婚|1 - Married", "single family"),
        ("region", "TX|São Paulo|广东省|Jawa Barat", "rent"),
        ("country", "BRA|Việt Nam|Kenya", "own"),
        ("not_stated", "Prefer not to say|keine Angabe|XNA", "other"),
        ("pooled", "Baby & Adoption|State pension|退休人员|ama de casa", "car|medical equipment"),
    ],
)
def test_value_matches(value_class, members, others):
    assert [label for label in members.split("|") if not value_matches(value_class, label)] == []
    assert [label for label in others.split("|") if value_matches(value_class, label)] == []


def test_value_matches_rejects_unknown_class():
    with pytest.raises(ValueError, match="colour"):
        value_matches("colour", "red")


def test_scoring_lookups_read_one_data_file():
    script = (
        "from softscore.data.lexicon import data_files, has_header_tag, value_matches\n"
        "value_matches('yes', 'Sí'), has_header_tag('logarithm', 'log_income')\n"
        "print(data_files.read_data_file.cache_info().currsize)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"
