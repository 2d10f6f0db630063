"""Rows and cells whose label or type differs from the rest: summaries, comments, typos, spellings, yes and no."""

import unicodedata
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exactcheck as ec
from exactcheck.harness.errors import InputWarning
from exactcheck.harness.readers import bulk
from exactcheck.harness.readers.data import DataFile
from exactcheck.harness.readers.predictors import build_predictors
from exactcheck.harness.readers.table import FileTable

pytestmark = pytest.mark.filterwarnings("error::exactcheck.harness.errors.InputWarning")

NAMES = ["Ann", "Bob", "Cy", "Dee", "Eve", "Fay"]
MASSES = [61.5, 88.2, 70.4, 55.9, 79.3, 66.8]  # sum 422.1, mean 70.35, median 68.6, sd 11.82
NAMED_ROWS = [f"{name},{mass}" for name, mass in zip(NAMES, MASSES)]
CODED_ROWS = [f"p{index},{mass}" for index, mass in enumerate(MASSES)]
UNIFORM_PRIOR = {"a": 1, "b": 1}
BINARY_SPELLINGS = [("yes", "no"), ("Yes", "NO"), ("Y", "N"), ("T", "F"), ("true", "false"), (" yes", "no ")]


def write_lines(directory, lines):
    path = directory / "data.csv"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def read_column(directory, lines, column=None):
    (values,) = DataFile(write_lines(directory, lines)).read_column(column).values.values()
    return values.tolist()


@settings(max_examples=60)
@given(
    label=st.sampled_from(
        ["Total", "Sub-total", "Grand total:", "grand_total", "Sum", "Mean", "Average", "Total (n=6)", "合計"]
    ),
    change_case=st.sampled_from([str, str.upper, str.lower]),
    index=st.integers(0, 6),
    value=st.sampled_from([422.1, 70.35, 74.1]),
    rows=st.sampled_from([NAMED_ROWS, CODED_ROWS, [f"{2001 + year},{mass}" for year, mass in enumerate(MASSES)]]),
)
def test_read_column_rejects_keyword_row_with_any_value(tmp_path_factory, label, change_case, index, value, rows):
    lines = ["key,mass", *rows[:index], f"{change_case(label)},{value}", *rows[index:]]
    with pytest.raises(ec.InputError, match=f"line {index + 2}: .* is labelled .* remove it"):
        read_column(tmp_path_factory.mktemp("table"), lines, "mass")


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([*NAMED_ROWS, ",422.1"], 8),
        ([*NAMED_ROWS, "N,6"], 8),
        ([*NAMED_ROWS, "Min,55.9", "Max,88.2"], 8),
        ([*NAMED_ROWS, "Jumla,422.1", "Wastani,70.4"], 8),
        ([*NAMED_ROWS, "Wastani,70.35"], 8),
        ([*NAMED_ROWS, "Total of all six,401.0"], 8),
        ([*NAMED_ROWS, "Mean mass,70.4"], 8),
        ([*CODED_ROWS, "Jumla,401.0"], 8),
        ([*CODED_ROWS, ",", "Jumla,74.1"], 9),
        (["Jumla,422.1", *NAMED_ROWS], 2),
        ([*CODED_ROWS[:3], "Jumla,220.1", *CODED_ROWS[3:]], 5),
        ([*NAMED_ROWS[:3], "Ward A total,220.1", *NAMED_ROWS[3:]], 5),
        ([*NAMED_ROWS[:3], "Subtotal,1", *NAMED_ROWS[3:], "Subtotal,2"], 5),
        ([*NAMED_ROWS[:3], "Mean,73.4", *NAMED_ROWS[3:], "Mean,67.3"], 5),
    ],
)
def test_read_column_rejects_summary_row(tmp_path, rows, line):
    with pytest.raises(ec.InputError, match=f"line {line}: .*summary"):
        read_column(tmp_path, ["name,mass", *rows])


def test_read_column_rejects_unlabelled_sum(tmp_path):
    with pytest.raises(ec.InputError, match=r"line 7: .*sum of the other rows"):
        read_column(tmp_path, map(str, [*MASSES, 422.1]))


def test_read_column_finds_keyword_in_any_text_column(tmp_path):
    lines = [
        "ward,name,mass",
        *(f"A,{row}" for row in NAMED_ROWS[:3]),
        "A,Total,5",
        *(f"B,{row}" for row in NAMED_ROWS),
    ]
    with pytest.raises(ec.InputError, match=r"line 5: .*'Total'"):
        read_column(tmp_path, lines)


@pytest.mark.parametrize("min_bulk_bytes", [0, np.inf])
@pytest.mark.parametrize("label", ["SUBTOTAL", "Итого"])
def test_read_column_finds_keyword_below_the_sampled_rows(tmp_path, min_bulk_bytes, label):
    rows = NAMED_ROWS * 100
    with patch.object(bulk, "MIN_BULK_BYTES", min_bulk_bytes), pytest.raises(ec.InputError, match="line 602: "):
        read_column(tmp_path, ["name,mass", *rows, f"{label},70", *rows])


def test_read_column_reads_rating_scale_in_bulk(tmp_path):
    with (
        patch.object(bulk, "MIN_BULK_BYTES", 0),
        patch.object(FileTable, "_read_chunks_by_row", side_effect=AssertionError),
    ):
        assert read_column(tmp_path, ["rating,y", *["Good,3", "Average,2"] * 400]) == [3, 2] * 400


def test_read_column_omits_statistics_below_an_empty_row(tmp_path):
    lines = ["name,mass", *NAMED_ROWS, ","]
    assert read_column(tmp_path, [*lines, "s,11.82", "Anzahl,6"]) == MASSES
    assert DataFile(tmp_path / "data.csv").read_labels() == tuple(NAMES)
    assert read_column(tmp_path, [*lines, "Gus,74.1", "Hal,58.0"]) == [*MASSES, 74.1, 58.0]


@pytest.mark.parametrize("label", ["control", "Total Recall", ""])
def test_read_column_warns_of_marked_row_that_fits_no_statistic(tmp_path, label):
    with pytest.warns(InputWarning, match=f"labelled '{label}' were read as data"):
        assert read_column(tmp_path, ["name,mass", *CODED_ROWS, f"{label},74.1"]) == [*MASSES, 74.1]


@pytest.mark.parametrize(
    "rows",
    [
        ["Ann,3", "Bob,5", "Cy,4"],
        ["Ann,1000", "Bob,2000", "Cy,3000"],
        ["Ann,0", "Bob,20000000", "Cy,10000000"],
        ["Ann,3", "Bob,5", "Cy,4", "Dee,12"],
        ["Ann,1", "Bob,0", "Cy,1", "Dee,1"],
        [*NAMED_ROWS, "Gus,70.4"],
        [*NAMED_ROWS, "Gus,68.6"],
        [*NAMED_ROWS, "Max,70.4"],
        [*NAMED_ROWS, "Sumatra,74.1", "Meander,58.0"],
        ["Poor,3", "Below average,4", "Average,5", "Good,8"],
        ["Total,3", "Total,5", "Total,9"],
    ],
)
def test_read_column_reads_coincidence_without_a_note(tmp_path, rows):
    assert read_column(tmp_path, ["name,y", *rows]) == [float(row.split(",")[1]) for row in rows]


def test_read_column_rarely_rejects_random_observations(tmp_path):
    """At a rejection rate of 0.001 per table, more than 3 of 400 has probability 0.0008. A sum is the control."""
    rng, rejection_count = np.random.default_rng(0), 0
    names = [first + last for first in "BDFGK" for last in ("an", "en", "in", "on", "un")]
    for index in range(400):
        size = int(rng.integers(5, 25))
        samples = [
            rng.normal(170, 7, size).round(1),
            rng.poisson(3, size),
            rng.integers(0, 2, size),
            rng.normal(size=size),
        ]
        lines = ["name,y", *(f"{name},{value}" for name, value in zip(names, samples[index % 4]))]
        try:
            assert read_column(tmp_path, lines) == samples[index % 4].tolist()
        except ec.InputError:
            rejection_count += 1
        if index % 40 == 0:
            with pytest.raises(ec.InputError, match="sum of"):
                read_column(tmp_path, [*lines, f"Zed,{samples[0].sum():.1f}"])
    assert rejection_count <= 3


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("index", [0, 3, 6])
def test_read_column_rejects_comment_with_the_cells_of_a_row(tmp_path, separator, index):
    def build_lines(row):
        return [line.replace(",", separator) for line in ["name,mass", *NAMED_ROWS[:index], row, *NAMED_ROWS[index:]]]

    with pytest.raises(ec.InputError, match=f"line {index + 2} is ambiguous.*quote the first cell.*##"):
        read_column(tmp_path, build_lines("# of visits,7.5"))
    assert read_column(tmp_path, build_lines('"# of visits",7.5')) == [*MASSES[:index], 7.5, *MASSES[index:]]
    for comment in ("## of visits,7.5", "# weighed twice", "# weighed twice, then averaged"):
        assert read_column(tmp_path, build_lines(comment)) == MASSES


def test_read_column_rejects_hash_label_in_first_row_without_heading(tmp_path):
    with pytest.raises(ec.InputError, match="line 1 is ambiguous"):
        read_column(tmp_path, ["# of visits,7.5", *NAMED_ROWS])


def test_read_column_lists_commented_out_values(tmp_path):
    columns = DataFile(write_lines(tmp_path, ["x,y", "1.5,2", "# 2.5,9", "3.5,4"])).read_column("y")
    assert columns.values["y"].tolist() == [2, 4]
    assert columns.read_notes[-1] == "Left out line 3 (comments)."


@pytest.mark.parametrize("lines", [["# of visits", "3", "8"], ["# of visits,age", "3,40", "8,51"]])
def test_read_column_finds_heading_that_starts_with_hash(tmp_path, lines):
    assert read_column(tmp_path, lines, "# of visits") == [3, 8]


@pytest.mark.parametrize("typo", ["6.1.5", "61..5", "6l.5", "l73", "O.5", "61.5.", "x61.5", "6-1.5"])
@pytest.mark.parametrize("template", ["{}", "Ann,{}"])
def test_read_column_rejects_mistyped_first_value(tmp_path, typo, template):
    lines = [template.format(cell) for cell in (typo, *MASSES)]
    with pytest.raises(ec.InputError, match="line 1"):
        read_column(tmp_path, lines)
    assert read_column(tmp_path, lines, typo) == MASSES


@pytest.mark.parametrize("heading", ["x1", "V1", "X.1", "O2", "y2020", "PM2.5", "2020-01-31", "week 1"])
def test_read_column_accepts_heading_with_digits(tmp_path, heading):
    assert read_column(tmp_path, [heading, *map(str, MASSES)]) == MASSES


def test_build_predictors_merges_whitespace_and_unicode_variants(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "São Paulo") for form in ("NFC", "NFD"))
    cities = [composed, "Lima", decomposed, "Lima ", composed.replace(" ", "\u00a0"), composed.replace(" ", "  ")]
    path = write_lines(tmp_path, ["city,y", *(f"{city},{mass}" for city, mass in zip(cities, MASSES))])
    for table in ({"city": cities}, DataFile(path).read_columns(["y"], ["city"]).values):
        predictors = build_predictors(table, 6, ["city"], True, [{"city": decomposed}, {"city": composed}])
        assert predictors.matrix[:, 1:].T.tolist() == [[1, 0, 1, 0, 1, 1]]
        assert [row.tolist() for row in predictors.at.values()] == [[1, 1], [1, 1]]


def test_build_predictors_rejects_levels_that_differ_in_letter_case():
    levels = ["east", "EAST", "west"]
    with pytest.raises(ec.InputError, match="'EAST' and 'east' differ only in letter case"):
        build_predictors({"region": levels}, 3, ["region"], True)
    for distinct_levels in (pd.Categorical(levels), ["AA", "Aa", "aa"]):
        assert build_predictors({"region": distinct_levels}, 3, ["region"], True).matrix.shape == (3, 3)


def test_load_case_rejects_categories_that_differ_in_letter_case(tmp_path):
    path = write_lines(tmp_path, ["party,votes", "green,4", "blue,9", "Green,2"])
    with pytest.raises(ec.InputError, match="letter case"):
        ec.load_case("dirichlet-multinomial", data=path, prior={"a": 1})


@pytest.mark.parametrize(("yes", "no"), BINARY_SPELLINGS)
@pytest.mark.parametrize(
    ("heading", "template", "column"),
    [
        ([], "{cell}", None),
        (["cured"], "{cell}", None),
        (["y"], "{cell}", None),
        (["y"], "{cell}", "y"),
        (["Trial", "", "y"], "{cell}", None),
        (["Trial", "", "name;cured"], "{name};{cell}", None),
        ([",cured"], "{index},{cell}", None),
        (["id,cured"], "{index},{cell}", "cured"),
    ],
)
def test_load_case_reads_binary_words_as_trials(tmp_path, yes, no, heading, template, column):
    cells = [no, yes, yes, yes, no, yes]
    rows = [template.format(index=index, name=NAMES[index], cell=cell) for index, cell in enumerate(cells)]
    case = ec.load_case("beta-binomial", data=write_lines(tmp_path, heading + rows), column=column, prior=UNIFORM_PRIOR)
    assert case.posterior.marginal("theta").mean == pytest.approx(5 / 8)


@pytest.mark.parametrize(("yes", "no"), BINARY_SPELLINGS)
def test_case_reads_binary_words_as_logistic_response(tmp_path, yes, no):
    frame = pd.DataFrame({"x": MASSES, "smoker": ["yes", "no"] * 3, "y": [yes, no, no, yes, yes, no]})
    frame.to_csv(tmp_path / "data.csv", index=False)
    options = {"response": "y", "predictors": ["x", "smoker"], "prior": {"beta0": 0, "V0": 1}}
    for case in (
        ec.Case("logistic", frame, **options),
        ec.load_case("logistic", data=tmp_path / "data.csv", **options),
    ):
        assert case.data.y.tolist() == [1, 0, 0, 1, 1, 0]
        assert case.data.names == ("Intercept", "x", "smoker[yes]")
    assert ec.Case("beta-binomial", [yes, no, no], UNIFORM_PRIOR).posterior.marginal("theta").mean == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("cured yes maybe no yes no", "line 3.*'maybe' is not one of yes/no"),
        ("cured yes NA no yes no", "line 3.*missing"),
        ("cured NA yes no yes no", "line 2.*missing"),
        ("cured maybe yes no yes no", "line 2 is ambiguous"),
        ("yse yes no yes no", "line 1 is ambiguous"),
        ("TURE TRUE FALSE TRUE", "line 1 is ambiguous"),
        ("y y n y n", "--column y if it is a heading, or --column 1"),
    ],
)
def test_read_column_rejects_invalid_binary_words(tmp_path, cells, cause):
    with pytest.raises(ec.InputError, match=cause):
        read_column(tmp_path, cells.split())


def test_read_column_option_disambiguates_leading_y(tmp_path):
    assert read_column(tmp_path, "yynyn", "y") == [1, 0, 1, 0]
    assert read_column(tmp_path, "yynyn", "1") == [1, 1, 0, 1, 0]


def test_read_column_prefers_numbers_to_binary_words(tmp_path):
    assert read_column(tmp_path, ["answer,votes", "yes,12", "no,7"]) == [12, 7]
    assert DataFile(tmp_path / "data.csv").read_labels() == ("yes", "no")
    book = openpyxl.Workbook()
    for sheet, cells in ((book.active, ["checked", "yes", "no"]), (book.create_sheet(), ["mass", *MASSES])):
        for cell in cells:
            sheet.append([cell])
    book.save(tmp_path / "book.xlsx")
    assert DataFile(tmp_path / "book.xlsx").read_column(None).values["mass"].tolist() == MASSES


def test_read_column_reads_total_as_a_factor_level(tmp_path):
    rows = [f"{surgery},{mass}" for surgery, mass in zip(["Total"] * 2 + ["Partial"] * 4, MASSES)]
    with pytest.warns(InputWarning, match="'Total' were read as data"):
        assert read_column(tmp_path, ["surgery,mass", *rows]) == MASSES


def test_read_column_rejects_empty_first_value_in_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["name", "mass"], ["Zed"], *zip(NAMES, MASSES)):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ec.InputError, match=r"line 2.*missing"):
        DataFile(tmp_path / "book.xlsx").read_column(None)


def test_read_column_does_not_omit_observations_below_a_keyword_row(tmp_path):
    with pytest.raises(ec.InputError, match=r"line 5: .*'Mean'"):
        read_column(tmp_path, ["name,pets", "Ann,2", "Bob,3", "", "Mean,2.5", "Dee,3", "Eve,2"])
