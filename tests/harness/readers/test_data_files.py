import os
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, event, example, given, settings
from hypothesis import strategies as st

import exactcheck as ec
from exactcheck.harness.cli import assignments
from exactcheck.harness.errors import InputWarning
from exactcheck.harness.readers import bulk
from exactcheck.harness.readers.data import DataFile
from exactcheck.harness.readers.predictors import build_predictors
from exactcheck.harness.readers.table import FileTable
from exactcheck.harness.readers.table_detection import open_table

VALUES = [1.5, -2.25, 1030.0]
PROGRAMS = Path(__file__).parents[1] / "fixtures" / "programs"
# As fixtures/programs/write.R gives them.
HEIGHTS_CM = [173, 170.9, 177.1, 158.25, 181.4, 166.1, 164.6, 168.3, 190, 173.8, 155.5, 176]


def write_data_file(directory, text, decimal=None):
    (directory / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return DataFile(directory / "data.csv", decimal)


def read_values(directory, text, column=None, decimal=None):
    (values,) = write_data_file(directory, text, decimal).read_column(column).values.values()
    return values.tolist()


@pytest.mark.parametrize("path", sorted((PROGRAMS / "data").iterdir()), ids=lambda path: path.name)
def test_read_column_reads_output_of_real_programs(path):
    if path.name.startswith("refused"):
        with pytest.raises(ec.InputError):
            DataFile(path).read_column(None)
    else:
        (values,) = DataFile(path).read_column(None).values.values()
        assert values.tolist() == HEIGHTS_CM


def test_read_column_notes_read_and_omitted_lines():
    assert DataFile(PROGRAMS / "data" / "calc.csv").read_column("Height").read_notes == (
        "Read column 'height' of calc.csv: n = 12, from 155.5 to 190.",
        "Left out lines 1, 4 (titles or units); lines 18, 19, 20 (summaries).",
    )


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n-2.25\n1030",
        "\ufeffweight\r\n1.5\r\n−2.25\r\n1030\r\n\r\n",
        "weight\n1,5\n-2,25\n1030\n",
        'Trial of 3 May\n""\nweight\n1.5\n-2.25\n"1,030.0"\n',
        "# exported\nname\tweight\na\t1.5\n#2\t-2.25\nc\t1030\n",
        "sep=;\nname;weight\na;1,5\n;\nb;-2,25\nc;1.030,0\n",
        "My title,\n\nname, weight\n,(kg)\na, 1.5\nb, -2.25\nc, 1030\n",
        ",weight\n0,1.5\n1,-2.25\n2,1030\n",
        '"weight"\n"1" 1.5\n"2" -2.25\n"3" 1030\n'.replace('"weight"', '"" "weight"'),
        'note,weight\n"wet,\nthen dry",1.5\nb,-2.25\nc,1030\n',
        "rating,weight\nAverage,1.5\nGood,-2.25\nAverage,1030\n",
        '#seed,42\ncolour,weight\n"#ff0000",1.5\n## b,7\nb,-2.25\nc,1030\n',
        "name,weight\nJosé,1.5\nb,-2.25\nc,1030\n".encode("cp1252"),
    ],
)
def test_read_column_accepts_common_formats(tmp_path, text):
    assert read_values(tmp_path, text) == VALUES


def test_read_column_ignores_letter_case_of_name(tmp_path):
    assert read_values(tmp_path, "n,3\nAge,Body Weight\n7,1.5\n8,-2.25\n9,1030\n", column="body_weight") == VALUES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1.5,2\n3,4\n", "ambiguous"),
        ("1,5\n2,25\n3,1\n", "decimal marks"),
        ("y\n1,234\n2,345\n", "--decimal"),
        ("y\n934\n1.029\n944\n", "--decimal"),
        ("a,\nb,2\nc,3\nd,4\n", "line 1.*missing"),
        ("y\nNA\n2\n3\n", "line 2.*missing"),
        ('y\n""\n2\n3\n', "line 2.*missing"),
        ("y\n1\n#N/A\n3\n", "line 3.*missing"),
        ("y\nabout 1.5\n2\n3\n", "line 2.*text"),
        ("y\n1\ninf\n3\n", "non-finite"),
        ("g,y\na,1\nb,\nc,3\nd,4\n", "line 3.*missing"),
        ("g,y\na,1\nb,2\nc,4\nd,5\ne", "truncated"),
        ("g,y\na,1\nb,2\nTotal,3\n", "summary"),
        ("g,y\nTotal,3\na,1\nb,2\n", "line 2.*summary"),
        ("g,y\na,1\nb,3\nMean,2\nSD,1.4\n", "line 4.*summary"),
        ('y,note\n1.5,a\n2.5,b\n3.1,c\n4.4,"5 inch\n5.5,d\n', "line 5.*quotation mark"),
        ('site,y\nOban,1.5\n",2.5\n",3.1\nMull,4.4\n', "line 3.*quotation mark"),
        ("id,y\n#a1,1.5\nb,2.5\nc,3\n", "line 2 is ambiguous.*#"),
        ("id,y\na,1.5\nb,2.5\n#ff0000,3\n", "line 4 is ambiguous.*#"),
        ("site,2020\na,1.5\nb,2.5\nc,3\n", "2020 may be a heading"),
        ("zone,1999\nN,20\nS,1800\nE,9000\n", "1999 may be a heading"),
        ("12\n" + "".join(f"{160 + k}.5\n" for k in range(12)), "12 may be a heading"),
        ("0\n61\n75\n68\n", "--column 0 if it is a heading"),
        ("id,mass\n7,61 kg\n3,75 kg\n9,68 kg\n", "choose one of id, mass"),
        ("id,mass\n1,NA\n2,NA\n3,NA\n", "choose one of id, mass"),
        ("mass\n1 161\n2 175\n3 168\n", "row's number and a value"),
        ("name,mass\na,61,5\nb,75,2\nc,68,1\n", "line 2.*no heading"),
        ("y\n" + "7\n8\n" * 200 + "1,234\n", "--decimal"),
        ("g;y\n" + "a;7\nb;8\n" * 200 + "c;1.234\n", "--decimal"),
        ("y\n1\n1_0\n3\n", "line 3.*text"),
        ("Größe,Tag\n1.5,1\n2.5,3\n".encode("cp1252"), "not UTF-8.*save it as"),
        ("y\n", "no rows"),
        ("y\n1\n2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_read_column_rejects_ambiguous_file_with_cause(tmp_path, text, cause):
    with pytest.raises(ec.InputError, match=cause):
        read_values(tmp_path, text)


def test_read_column_infers_decimal_mark_per_column(tmp_path):
    assert read_values(tmp_path, 'y,codes\n4.321,"5,6"\n8.765,"7,1"\n', column="y") == [4.321, 8.765]
    pd.DataFrame({"y": [4.321, 8.765, 934], "codes": ["5,6", "7,1", "2,2"]}).to_excel(path := tmp_path / "a.xlsx")
    for decimal in (None, "comma"):
        assert DataFile(path, decimal).read_column("y").values["y"].tolist() == [4.321, 8.765, 934]


def format_number(value, mark, grouping):
    return f"{value:,}".translate(str.maketrans({",": grouping, ".": mark}))


@settings(max_examples=250)
@given(
    values=st.lists(
        st.integers(-5000, 5000) | st.builds(round, st.floats(-9e6, 9e6), st.integers(1, 4)), min_size=3, max_size=12
    ),
    separator=st.sampled_from(",;\t| "),
    marks=st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u00a0"), (".", "'")]),
    other_columns=st.sampled_from([[], ["name"], ["id"], ["name", "dose"], ["row names"]]),
    preamble=st.sampled_from([[], ["A title"], ["Run 7, 3 May 2026", ""], ["# comment, 1"]]),
    units=st.booleans(),
    total=st.booleans(),
    quote_all=st.booleans(),
    has_name=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_read_column_is_correct_or_raises_for_any_format(
    tmp_path_factory, values, separator, marks, other_columns, preamble, units, total, quote_all, has_name, newline
):
    cells = [format_number(value, *marks) for value in values]
    # Nothing in the file tells 1.234 for 1234 from the decimal; the manual says that it is read as the decimal.
    assume(marks[1] != "." or any("," in cell for cell in cells) or separator == ";")
    fill = {"name": "n{}".format, "id": str, "row names": str, "dose": lambda k: format_number(k + 0.5, *marks)}
    rows = [[*(fill[other](k + 1) for other in other_columns), cell] for k, cell in enumerate(cells)]
    if total and other_columns:
        rows.append(["Somme", *[""] * (len(other_columns) - 1), format_number(round(sum(values), 4), *marks)])
    heading = [] if other_columns == ["row names"] else other_columns
    rows = [[*heading, "y"], *([[*["(-)"] * len(other_columns), "(kg)"]] if units else []), *rows]

    def quote_cell(cell, k):
        needs_quotes = quote_all or separator in cell or not cell or (k == 0 and other_columns == ["row names"])
        return f'"{cell}"' if needs_quotes else cell

    lines = [separator.join(quote_cell(cell, k) for k, cell in enumerate(row)) for row in rows]
    try:
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            actual = read_values(
                tmp_path_factory.mktemp("table"), newline.join([*preamble, *lines]), "y" if has_name else None
            )
    except ec.InputError:
        event("refused")
    else:
        assert actual == values


def test_read_columns_decodes_text_and_booleans(tmp_path):
    file = write_data_file(
        tmp_path, 'site,wet,"mass, kg",won\nOban,TRUE,1.5,TRUE\nNone,False,2.5,FALSE\nOban,true,9,false\n'
    )
    values = file.read_columns(["won"], ["site", "wet", "mass, kg"]).values
    assert {name: (column.dtype.kind, column.tolist()) for name, column in values.items()} == {
        "won": ("f", [1, 0, 0]),
        "site": ("U", ["Oban", "None", "Oban"]),
        "wet": ("b", [True, False, True]),
        "mass, kg": ("f", [1.5, 2.5, 9]),
    }
    assert file.read_labels() == ("Oban", "None", "Oban")
    assert write_data_file(tmp_path, "a,b,y\nu,v,1\nw,x,5\n").read_labels() is None
    for cell, cause in (("NA", "line 3.*missing"), ("", "line 3.*missing"), ("Åre", "not UTF-8")):
        with pytest.raises(ec.InputError, match=cause):
            write_data_file(tmp_path, f"site,y\nOban,1\n{cell},7\nMull,2\n".encode("cp1252")).read_columns(
                ["y"], ["site"]
            )


def test_build_predictors_matches_r_coding_and_names():
    predictors = ["age", "group", "tall"]
    table = DataFile(PROGRAMS / "draws" / "people.csv").read_columns([], predictors).values
    design = build_predictors(table, 12, predictors, True, [{"age": "30", "group": "c", "tall": "TRUE"}])
    assert design.names == ("Intercept", "age", "group[b]", "group[c]", "tall[True]")
    assert design.at["row 1"].tolist() == [1, 30, 0, 1, 1]
    r_matrix = pd.read_csv(PROGRAMS / "draws" / "model_matrix.csv")
    np.testing.assert_array_equal(design.matrix, r_matrix)
    assert all(heading in design.aliases[name] for name, heading in zip(design.names, r_matrix))
    assert design.aliases["Intercept"][0] == "b_Intercept"  # brms's `Intercept` is of centred predictors


def test_build_predictors_uses_category_order_and_full_coding_without_intercept():
    table = pd.DataFrame({"dose": pd.Categorical(["high", "low", "low"], ["none", "low", "high"]), "sex": list("fmf")})
    assert build_predictors(table, 3, ["dose"], True).names == ("Intercept", "dose[high]")
    assert build_predictors(table, 3, ["dose", "sex"], False).names == ("dose[low]", "dose[high]", "sex[m]")


@pytest.mark.parametrize(
    ("column", "at", "cause"),
    [
        (["a", None, "b"], [], "missing"),
        (pd.Categorical(["a", None, "b"]), [], "missing"),
        (["1.5", "2.5", "absent"], [], "real numbers"),
        (["a", "a", "a"], [], "only the level a"),
        ([f"{k} cm" for k in range(20)], [], "without units"),
        (["a", "b", "a"], [{"x": "c"}], "unknown level of x 'c'"),
    ],
)
def test_build_predictors_rejects_invalid_categories(column, at, cause):
    with pytest.raises(ec.InputError, match=cause):
        build_predictors({"x": column}, len(column), ["x"], True, at)


def test_parse_assignments_allows_commas_in_names():
    assert assignments.parse_variable_names(["mu=Z[2,3],beta[a=1]=b"]) == {"mu": "Z[2,3]", "beta[a=1]": "b"}
    assert assignments.parse_list('a, "mass, kg",dose (mg, daily),b\\,c') == [
        "a",
        "mass, kg",
        "dose (mg, daily)",
        "b,c",
    ]
    assert assignments.parse_unique_assignments("--at", ['"mass, kg"=2,group=b']) == {"mass, kg": "2", "group": "b"}
    with pytest.raises(ec.InputError, match="decimals with a point"):
        assignments.parse_numeric_assignments("--prior", ["mu0=2,5"])


def test_read_column_rejects_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ec.InputError, match="pipe"):
        DataFile(tmp_path / "pipe").read_column(None)


def test_read_column_reads_year_as_heading_or_value(tmp_path):
    assert read_values(tmp_path, "site,2019,2020\na,7,1.5\nb,8,-2.25\nc,9,1030\n", column="2020") == VALUES
    assert read_values(tmp_path, "Title\nsite,2020\na,1.5\nb,-2.25\nc,1030\n", column="2020") == VALUES
    with pytest.warns(InputWarning, match="2020 on line 1 was read as a value"):
        assert read_values(tmp_path, "2020\n1987\n2003\n") == [2020, 1987, 2003]


def test_read_column_reads_first_zero_as_pandas_heading_or_value(tmp_path):
    text = pd.Series(VALUES).to_csv(index=False)
    assert read_values(tmp_path, text, column="0") == VALUES
    assert read_values(tmp_path, pd.DataFrame(np.c_[[7.5, 8, 9], VALUES]).to_csv(index=False), column="1") == VALUES
    with pytest.warns(InputWarning, match="read as a value"):
        assert read_values(tmp_path, text, column="1") == [0, *VALUES]
        assert read_values(tmp_path, "0\n1\n1\n0\n") == [0, 1, 1, 0]


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_read_column_finds_savetxt_header(tmp_path, delimiter):
    header = f"my notes\nage{delimiter}weight"
    np.savetxt(tmp_path / "data.txt", np.column_stack([[7, 8, 9], VALUES]), delimiter=delimiter, header=header)
    assert DataFile(tmp_path / "data.txt").read_column("weight").values["weight"].tolist() == VALUES


def test_read_column_skips_title_that_repeats_the_name(tmp_path):
    assert read_values(tmp_path, "Weight,\nage,weight\n7,1.5\n8,-2.25\n9,1030\n", column="weight") == VALUES


def test_read_column_reads_decimal_commas_without_heading(tmp_path):
    assert read_values(tmp_path, "1,5\n-2,25\n1030,0\n", decimal="comma") == VALUES


def test_read_column_uses_decimal_option_for_ambiguous_mark(tmp_path):
    by_mark = [read_values(tmp_path, "y\n1,234\n2,345\n", decimal=mark) for mark in ("comma", "point")]
    assert by_mark == [[1.234, 2.345], [1234, 2345]]


def test_read_column_warns_of_empty_line(tmp_path):
    with pytest.warns(InputWarning, match="line 3"):
        assert read_values(tmp_path, "y\n1\n\n3\n") == [1, 3]


def test_read_column_skips_cover_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["name", "weight"], *zip("abc", VALUES)):
        sheet.append(row)
    book.save(tmp_path / "book.XLSX")
    assert DataFile(tmp_path / "book.XLSX").read_column(None).values["weight"].tolist() == VALUES


@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=30), st.sampled_from([",.", "\t.", ";,", ";.", "\t,"]))
def test_read_column_round_trips_pandas_csv(tmp_path_factory, values, marks):
    values = [*values, 0.5, 1.25]
    text = pd.DataFrame({"label": "a b", "y": values}).to_csv(sep=marks[0], decimal=marks[1], index=False)
    try:
        actual = read_values(tmp_path_factory.mktemp("table"), text)
    except ec.InputError as error:
        assume("remove it if it is a summary" not in str(error))  # a generated value may equal the sum of the others
        raise
    assert actual == values


IRREGULAR_CELLS = [
    "",
    " ",
    "NA",
    "nan",
    "inf",
    " 7 ",
    "+7",
    "1e3",
    "1,5",
    "1.5",
    "1.234",
    "0x1",
    "1_0",
    "1d2",
    "−2",
    '"8"',
    '"',
    "Total",
]
IRREGULAR_CELLS += ["# note", "#a", "#3", "#N/A", "sep=;", '"two\nlines"', ' "a,b"', "é"]


def read_or_capture_error(path, min_bulk_bytes, allow_missing, label):
    with patch.object(bulk, "MIN_BULK_BYTES", min_bulk_bytes), warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        try:
            table = open_table(path, ["y"])
            body = table.read([table.find_column("y")], [0] if label else [], allow_missing=allow_missing)
            actual = repr((body.numbers, body.labels, [row.cells for row in body.last_rows if row.cells][-3:]))
        except ec.InputError as error:
            actual = str(error)
    return actual, [str(warning.message) for warning in caught_warnings]


@settings(max_examples=300)
@example(["y"], ",.", [(0, 0, '"')], "\n", [], False)
@given(
    st.sampled_from([["y"], ["y", "note"], ["site", "y"], ["site", "y", "note"]]),
    st.sampled_from([",.", ";,", "\t."]),
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 3), st.sampled_from(IRREGULAR_CELLS)), max_size=2),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([[], ["\ufeffA title", "", "# a comment"]]),
    st.booleans(),
)
def test_table_read_is_equal_in_bulk_and_by_row(
    tmp_path_factory, names, marks, edits, newline, preamble, allow_missing
):
    rows = [[f"{k}{marks[1]}25" if name == "y" else "ab"[k % 2] for name in names] for k in range(8)]
    for row, column, cell in edits:
        rows[row] = [*rows[row][:column], cell, *rows[row][column + 1 :]] if column < 3 else [cell]
    path = tmp_path_factory.mktemp("table") / "data.csv"
    path.write_bytes(newline.join([*preamble, *map(marks[0].join, [names, *rows])]).encode())
    label = allow_missing and names[0] == "site"
    assert read_or_capture_error(path, 0, allow_missing, label) == read_or_capture_error(
        path, np.inf, allow_missing, label
    )


def test_read_column_reads_large_file_in_bulk(tmp_path):
    values = np.random.default_rng(0).normal(size=120_000)
    text = pd.DataFrame({"site": "a;b", "y": values}).to_csv(sep=";", decimal=",", index=False)
    with patch.object(FileTable, "_read_chunks_by_row", side_effect=AssertionError):
        assert read_values(tmp_path, f"A title\n\n{text}# the end\n") == values.tolist()
    with pytest.raises(ec.InputError, match=r"line 120002.*missing"):
        read_values(tmp_path, f"{text}c;\n")
    with pytest.raises(ec.InputError, match=r"line 1 from the end.*sum of the other rows"):
        read_values(tmp_path, f"{text}Kaikki;{values.sum():.8f}\n".replace(".", ","))


@pytest.mark.parametrize("data", [VALUES, np.array(VALUES), pd.Series(VALUES, index=[9, 4, 2]), pd.DataFrame(VALUES)])
def test_case_accepts_python_containers(data):
    assert ec.Case("flat", data).data.tolist() == VALUES


@pytest.mark.parametrize(
    "data", [[1, None, 3], pd.Series([1, pd.NA, 3], dtype="Float64"), np.ma.masked_equal([1, 2, 3], 2), [1, np.inf]]
)
def test_case_rejects_missing_values(data):
    with pytest.raises(ec.InputError, match="missing"):
        ec.Case("flat", data)


@given(st.integers(2, 500), st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_get_model_inputs_reproduces_summary_statistics(n, mean, variance):
    y = ec.Case("flat", ec.Stats(n, mean, variance)).get_model_inputs()["y"]
    assert (len(y), y.mean(), y.var(ddof=1)) == pytest.approx((n, mean, variance), rel=1e-7, abs=1e-9)


TABLE = {
    "y": [1, 3, 2, 5],
    "a": [1, 2, 3, 4],
    "b": [2, 4, 6, 8],
    "c": [1, 0, 1, 7],
    "d": [3, 1, 4, 1],
    "text": list("wxyz"),
}


@pytest.mark.parametrize(
    ("predictors", "prior", "cause"),
    [
        (["a", "b"], {}, "collinear: 'b'"),
        (["a", "c", "d"], {}, "too few rows"),
        (["a"], {"beta0": 0, "V0": [[1, 2], [2, 1]], "nu0": 1, "sigma0_sq": 1}, "not positive definite"),
        (["a"], {"beta0": 0, "V0": -1, "nu0": 1, "sigma0_sq": 1}, "not positive definite"),
    ],
)
def test_case_rejects_invalid_regression(predictors, prior, cause):
    with pytest.raises(ec.InputError, match=cause):
        ec.Case("regression", TABLE, prior, response="y", predictors=predictors)
