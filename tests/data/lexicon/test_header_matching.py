"""The headers and their expected meanings are model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softscore.data.lexicon import has_header_tag, match_header, normalize_name

HARMLESS_HEADERS = """mortgage average_balance usage_rate Essex_trades sort_order dep_balance
    single_family foreign_currency_debt household_income test_score estado_laboral pays_rent
    type_de_location nam_kinh_nghiem phone_verified NumBank/NatlTradesWHighUtilization 收入区间"""
HEADERS_BY_CONCEPT = {
    "age": """applicant_1_age CUSTAGE age_band age_at_account_opening loan_applicant_age
        age_of_business_owner RANGO_EDAD FX_ETARIA Kundenalter TUOI_KH usia_pemilik_usaha 年齡
        nianling Возраст อายุ العمر आयु 나이 umri""",
    "sex": "GNDR is_female TP_SEXO CD_SEXE Geschlecht gioitinh JNS_KLMN 客户性别 płeć cinsiyet",
    "marital_status": """MARRIAGE MRTL_STS marital_married name_family_status EDO_CIVIL SIT_FAM
        Familienstand Tình_trạng_hôn_nhân STS_KAWIN 婚姻狀況 HYZK""",
    "birth_date": "DateOfBirth FEC_NAC TGL_LHR NGAY_SINH Geburtsdatum 生年月日",
    "dependants": "NKID HH_SIZE QTD_DEPENDENTES nb_pers_a_charge Haushaltsgroesse 供养人数",
    "spouse": "spouse_income partner_monthly_income VL_RENDA_CONJUGE Ehegatteneinkommen",
    "location": "addr_state BorrowerState branch_id SG_UF Bundesland MA_TINH 所在城市",
    "health": "use_medical IND_DISCAP",
    "public_assistance": "IncomeFromChildSupport recebe_bolsa_familia",
    "address": "home_address Anschrift",
    "interest_rate": "int_rate APR TX_JUROS Sollzins LAI_SUAT SUKU_BUNGA 贷款利率",
    "grade": "sub_grade risk_tier calificacion_interna Risikoklasse",
    "days_past_due": "DPD Días_de_mora Số_ngày_quá_hạn Verzugstage JML_HARI_TUNGGAKAN 逾期天数",
    "delinquencies": "DELINQ NumberOfTimes90DaysLate veces_mora_30 近12个月逾期次数",
    "max_days_past_due": "max_dpd_last_12m 历史最大逾期天数",
    "vehicle_age": "own_car_age vehicle_age_at_origination Fahrzeugalter tuoi_xe 车龄",
    "business_age": "company_age edad_empresa umur_usaha",
    "account_age": "customer_account_age age_du_compte",
    "residence_length": "years_at_address years_in_city anciennete_adresse Wohndauer",
    "loan_amount": "loanamount funded_amnt Darlehenssumme sotienvay JML_PINJAMAN",
    "debt_to_income": "DEBTINC DebtToIncomeRatio ty_le_no_tren_thu_nhap",
    "bureau_rating": "bureau_rating KOL_SLIK",
    "education": "school_grade",
    "home_ownership": "Wohnstatus 住房情况",
    "recovery": "hardship_dpd VL_RECUPERADO",
    "decision": "is_funded booked_flag",
    "loan_id": "loan_number",
    "total_accounts": "numero_creditos",
    "sample_weight": "sample_weight Stichprobengewicht",
}


HEADERS_BY_ROLE = {
    "price": """rate_margin_bps application_apr pagoQuincenal cre_tasa_mv PC_CET_AA dos_teg
        coteRisqueInterne ZINS_NOM_PA bungaHarian pby_margin_pct ZXLL DKLL 內部評等""",
    "after_decision": """svc_curr_upb brokenPtpCount total_repaid_to_date_kes num_collection_calls
        nro_cuotas_pagadas montoQuita VL_SLD_DEV_ATU montantRadie ver_abschreibung_chf
        anz_gezahlte_raten so_lan_co_cau DPRR_CU_THE TUNGG_POKOK YHQS 已还期数 是否委外""",
    "protected": """statutAutochtone rtaDomicile centrelink_income yrs_in_cntry RECIBE_SUBSIDIO
        VL_RND_CONJ health_status health_insurance PLZ POGZDW JTRKS""",
}
INPUT_HEADERS = """bur_worst_arrears_24m other_loan_repayments cc_min_payment prev_loans_repaid
    late_payments_12m existing_mortgage_rate cuotas_otras_deudas max_mora_buro_12m margen_bruto
    cat_laboral margem_consignavel consultasCpf90d PLZ_MESES health_score_financial citizens_bank
    salud_financiera du_no_tctd_khac angsuran_bank_lain LSYQCS ZXCXCS 他行貸款餘額"""


@pytest.mark.parametrize("role", HEADERS_BY_ROLE)
def test_match_header_finds_role(role):
    headers = HEADERS_BY_ROLE[role].split()
    assert [header for header in headers if not match_header(header).has_role(role)] == []


@pytest.mark.parametrize(
    ("header", "name", "is_tentative"),
    [
        ("xqz_monthly_income", "income", False),
        ("utilization_chf", "utilization", False),
        ("mortgage_balance_6m", "mortgage_balance", False),
        ("xqz_instalment", "instalment", True),
    ],
)
def test_match_header_ignores_affix(header, name, is_tentative):
    match = match_header(header)
    assert (match.concept.name, match.is_tentative) == (name, is_tentative)


@pytest.mark.parametrize("header", ["xqz_status", "xqz_amount", "xqz_rate", "xqz_count"])
def test_match_header_keeps_unknown_prefix_of_generic_word(header):
    assert match_header(header).status == "unknown"


@pytest.mark.parametrize("name", HEADERS_BY_CONCEPT)
def test_match_header_finds_concept(name):
    headers = HEADERS_BY_CONCEPT[name].split()
    assert [header for header in headers if not match_header(header).has_concept(name)] == []


@pytest.mark.parametrize("header", HARMLESS_HEADERS.split() + INPUT_HEADERS.split())
def test_match_header_accepts_harmless_header(header):
    match = match_header(header)
    assert match.status == "understood"
    assert match.concept is None or match.concept.role == "input"


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("gendre", "sex"),
        ("maritial_status", "marital_status"),
        ("zqx_age", "age"),
        ("DEP", "dependants"),
        ("Kind", "dependants"),
        ("max_dpd", "days_past_due"),
        ("multiplier", "sample_weight"),
        ("TIN", "interest_rate"),
        ("CAT", "interest_rate"),
        ("ever_restructured", "restructuring"),
    ],
)
def test_match_header_is_tentative_for_ambiguous_header(header, name):
    match = match_header(header)
    assert (match.concept.name, match.is_tentative, match.certain_concept) == (name, True, None)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ("x1 Attr7 V12 var_3 feature9 column_5 A1 f_001 特征1", "anonymous"),
        ("zorblat kweq_flag QZ_CD 鑫淼", "unknown"),
    ],
)
def test_match_header_reports_status(headers, status):
    assert {match_header(header).status for header in headers.split()} == {status}


@pytest.mark.parametrize(
    ("header", "direction"),
    [
        ("annual_income", "falls"),
        ("delinq_2yrs", "rises"),
        ("months_since_last_delinquency", "falls"),
        ("PercentTradesNeverDelq", "falls"),
        ("debt_to_income", "rises"),
        ("income_to_debt", None),
        ("income_tax", None),
        ("days_employed", None),
        ("no_bankruptcy", None),
        ("bankruptcy_free", None),
        ("bankruptcy_year", None),
        ("meses_ultima_morosidad", None),
        ("MaxDelqEver", None),
        ("credit_score_decile", None),
    ],
)
def test_match_header_gives_direction_only_if_undisputed(header, direction):
    concept = match_header(header).concept
    assert (concept and concept.direction) == direction


@pytest.mark.parametrize(
    ("header", "unit"),
    [("term_months", "months"), ("termdays", "days"), ("term", None), ("YOJ", "years")],
)
def test_match_header_takes_time_unit_from_header(header, unit):
    assert match_header(header).concept.unit == unit


@pytest.mark.parametrize(
    ("tag", "tagged_header", "other_header"),
    [
        ("date", "FECHA_ALTA", "days_employed"),
        ("code", "purpose_cd", "income"),
        ("code", "savings", "savings_balance"),
        ("count", "QTD_CONSULTAS", "income"),
        ("logarithm", "inc.other.l", "l_income"),
        ("prose", "Bemerkung", "title"),
        ("description", "mô tả", "notes"),
        ("good_outcome", "lunas", "default"),
        ("good_outcome", "is_ok", "is_late"),
        ("good_outcome", "GB", "target"),
        ("bad_outcome", "违约", "not_default"),
    ],
)
def test_has_header_tag(tag, tagged_header, other_header):
    assert has_header_tag(tag, tagged_header)
    assert not has_header_tag(tag, other_header)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("DateOfBirth", "date of birth"), ("ĐỘ_TUỔI2", "do tuoi 2"), ("ID年齡", "id 年龄")],
)
def test_normalize_name(name, expected):
    assert normalize_name(name) == expected


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.text(max_size=60))
def test_protected_word_is_found_beside_any_text(text):
    assert match_header(f"gender / {text}").concept.role == "protected"
