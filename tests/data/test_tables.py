"""CSV, TSV, Parquet and xlsx files, and DataFrames."""

import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from data_helpers import assert_same_inputs, get_training_inputs, load_arrays, load_path
from sklearn.datasets import load_digits, load_wine

import glorot
from glorot.data.encoding import Encoding
from glorot.data.in_memory import store_dataset
from glorot.data.tables import files

FEATURES, TARGET = load_wine(return_X_y=True, as_frame=True)
WINE = FEATURES.assign(label=np.array(["first", "second", "third"])[TARGET])
CSV = WINE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
ROW_NUMBERS = np.arange(178)


def load_text(text, name="table.csv", **settings):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_path(name, **settings)


def load_frame(frame, **settings):
    return load_text(frame.to_csv(index=False), **settings)


def load_object(value, **settings):
    overrides = store_dataset(value, Path("out"))
    return load_path(
        overrides["dataset.path"], **{"label": overrides.get("dataset.label"), **settings}
    )


def replace_cell(column, value, row=60):
    frame = WINE.astype({column: object})
    frame.loc[row, column] = value
    return frame


@pytest.fixture
def expected():
    return load_arrays(x=FEATURES.to_numpy(), y=WINE.label.to_numpy(str))


def format_proline(format_number, **options):
    return WINE.assign(proline=WINE.proline.map(format_number)).to_csv(index=False, **options)


TEXTS = {
    "clean": CSV,
    "tabs": CSV.replace(",", "\t"),
    "decimal_comma": WINE.to_csv(index=False, sep=";", decimal=","),
    "quoted_decimal_comma": WINE.to_csv(index=False, decimal=","),
    "thousands_comma": format_proline("${:,.0f}".format),
    "thousands_point": format_proline(
        lambda v: f"{v:_.0f}".replace("_", "."), sep=";", decimal=","
    ),
    "bom_and_crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "spaces": CSV.replace(",", " , "),
    "title": f"Wine, by année\n{',' * 13}\n\n# Source: UCI\n{CSV}",
    "full_width_title": f"{'Wine,' * 13}UCI\nRows:{',178' * 13}\n{CSV}",
    "two_row_header": f"{'Chemistry,' * 7}{',' * 6}\n{CSV}",
    "space_delimiter": CSV.replace(",", " "),
    "unit_suffix": format_proline("{:g} mg/l".format),
    "missing_label": f"{CSV}{'1,' * 13}NA\n",
    "units_row": f"{HEADER}\n{'mg/l,' * 13}\n{BODY}",
    "blank_rows": CSV.replace("first\n", f"first\n\n  \n{',' * 13}\n"),
    "trailing_delimiter": CSV.replace("\n", ",\n"),
    "repeated_header": CSV.replace("second\n", f"second\n{HEADER}\n", 1),
    "total_row": f"{CSV}Total{',1' * 12},\n",
    "pandas_index": WINE.to_csv(),
    "r_row_names": WINE.to_csv(index_label=False),
    "numeric_header": WINE.set_axis([*range(400, 439, 3), "Class"], axis=1).to_csv(index=False),
}


@pytest.mark.parametrize("name", TEXTS)
def test_csv_dialect_gives_clean_result(name, expected):
    assert_same_inputs(load_text(TEXTS[name]), expected)


def test_other_containers_give_same_result(expected):
    WINE.set_index(ROW_NUMBERS * 7).to_parquet("wine.parquet")
    with pd.ExcelWriter("wine.xlsx") as writer:
        pd.DataFrame({"Notes": ["Exported"]}).to_excel(writer, sheet_name="notes")
        WINE.to_excel(writer, sheet_name="data", startrow=2, startcol=1, index=False)
        writer.sheets["data"]["A1"] = "Wine"
    Path("wine.xlsx").rename("wine.XLSX")
    Path("wine.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    with zipfile.ZipFile("wine.zip", "w") as archive:
        archive.writestr("wine/wine.csv", CSV)
        archive.writestr("wine/README.txt", "Wine")
    for path in ("wine.parquet", "wine.XLSX", "wine.csv.gz", "wine.zip"):
        assert_same_inputs(load_path(path), expected)
    for label in ("13", "-1"):
        assert_same_inputs(load_text(BODY, label=label), expected)


def test_directory_of_split_tables():
    Path("wine").mkdir()
    WINE[::2].to_csv("wine/wine_train.csv")
    WINE.iloc[1::2, ::-1].to_csv("wine/wine_test.csv", sep=";", decimal=",")
    x, y = FEATURES.to_numpy(), WINE.label.to_numpy(str)
    assert_same_inputs(
        load_path("wine"), load_arrays(x=x[::2], y=y[::2], x_test=x[1::2], y_test=y[1::2])
    )
    shutil.copy("wine/wine_test.csv", "wine/extra.csv")
    with pytest.raises(glorot.UserError, match=r"holds the tables extra\.csv"):
        load_path("wine")


def test_pixel_table_keeps_one_range():
    x, y = load_digits(return_X_y=True)
    dataset = load_frame(pd.DataFrame(np.c_[x * 15, y].astype(int)), label="64")
    assert_same_inputs(dataset, load_arrays(x=(x * 15).reshape(-1, 8, 8).astype(np.uint8), y=y))
    assert dataset.test.images.dtype == np.uint8


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sample", ROW_NUMBERS + 1),
        ("record", np.random.default_rng(0).permutation(400)[:178]),
        ("PatientID", 842302 + 1013 * (ROW_NUMBERS // 2)),
        ("name", [f"bottle {number}" for number in ROW_NUMBERS]),
        ("tasted", pd.Timestamp("2020-01-01") + pd.to_timedelta(ROW_NUMBERS // 9, "D")),
        ("checked", "yes"),
        ("comment", None),
    ],
)
def test_non_feature_column_is_excluded_and_reported(name, values, expected):
    for load in (load_frame, load_object):
        dataset = load(WINE.assign(**{name: values}))
        assert_same_inputs(dataset, expected)
        assert f"): {name}\n" in dataset.description


def test_integer_features_are_not_identifiers():
    prices = np.random.default_rng(0).choice(10**6, 178, replace=False)
    frame = WINE.assign(price=prices, store_id=ROW_NUMBERS % 3, air_index=ROW_NUMBERS % 90)
    assert load_frame(frame).encoding.size == 16


def test_text_is_one_hot_and_missing_numbers_get_training_median():
    frame = WINE.assign(
        color=np.resize(["red", " white", "rosé", "rose\u0301"], 178),
        barrels=np.resize(["0", "1", "2", "3+"], 178),
        is_organic=ROW_NUMBERS % 2 == 0,
        ash=WINE.ash.astype(object).mask(ROW_NUMBERS % 9 == 0, "?"),
    )
    Path("wine").mkdir()
    frame[::3].to_csv("wine/train.csv", index=False)
    frame[1::3].to_csv("wine/valid.csv", index=False)
    frame[2::3].assign(color="green").to_csv("wine/test.csv", index=False)
    dataset = load_path("wine")
    encoding = Encoding.from_dict(dataset.encoding.to_dict())
    assert (
        "color (3 categories), barrels (4" in dataset.description
        and "ash (20)" in dataset.description
    )
    assert encoding.encode_inputs(frame[:4])[:, 14:17].argmax(axis=1).tolist() == [0, 2, 1, 1]
    assert not encoding.encode_inputs(dataset.test.images)[:, 14:17].any()
    assert set(get_training_inputs(dataset)[:, 14:].flat) == {0, 1}
    median = np.sort(WINE.ash[(ROW_NUMBERS % 3 == 0) & (ROW_NUMBERS % 9 != 0)])[19]
    imputed, explicit = (encoding.encode_inputs(frame[:1].assign(ash=v)) for v in (np.nan, median))
    assert (imputed == explicit).all()


def test_raw_rows_are_accepted_in_any_form():
    frame = WINE.assign(color=np.resize(["red", "white"], 178))
    dataset = load_frame(frame)
    encode, features = dataset.encoding.encode_inputs, frame.drop(columns="label")
    expected = encode(frame)
    for rows in (
        "table.csv",
        features.iloc[:, ::-1].rename(columns=str.upper),
        features.to_numpy(),
        features.to_numpy().tolist(),
        features.to_dict("records"),
        features.to_dict("list"),
    ):
        assert (encode(rows) == expected).all()
    assert (encode(frame.iloc[5]) == expected[5:6]).all()
    with pytest.raises(glorot.UserError, match="lacks the columns ash"):
        encode(frame.drop(columns="ash"))
    with pytest.raises(glorot.UserError, match="Expected rows of 14 values"):
        encode(FEATURES.to_numpy())


def test_table_of_text_only():
    frame = pd.DataFrame(
        {"cap": list("xbs" * 20), "odor": list("an" * 30), "class": list("ep" * 30)}
    )
    assert load_frame(frame).encoding.encode_inputs(frame[1:2]).tolist() == [[1, 0, 0, 0, 1]]
    assert "no header" in load_text(frame.to_csv(index=False, header=False), label="2").description


@pytest.mark.parametrize(
    "classes", [[9, 10, 11], ["None", "-", "=1+1"], ["NA", "EU", "AS"], [False, True, True]]
)
def test_labels_keep_their_type(classes):
    frame = FEATURES.assign(target=np.array(classes)[TARGET])
    decimal_comma = frame.to_csv(sep=";", decimal=",")
    for dataset in (load_frame(frame), load_text(decimal_comma), load_object(frame)):
        decoded = dataset.encoding.decode_labels(range(len(set(classes)))).tolist()
        assert repr(decoded) == repr(sorted(set(classes)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WINE.rename(columns={"label": "cultivar"}), "Set dataset.label.* alcohol, .*, cultivar"),
        (WINE.assign(target=TARGET), r"several columns named like a label \(label, target\)"),
        (WINE.assign(label=WINE.hue), "1.04. Labels must be integers"),
        (WINE.assign(label=WINE.proline), "121 distinct values"),
        (WINE.assign(label=None), "'label' is empty"),
        (WINE[["label"]], "one column"),
        (WINE[:0], "no rows"),
        (replace_cell("label", "Second"), "row 61: 'Second' differs from 'second'"),
        (WINE.assign(label=[*TARGET[1:], "x"]), "row 178: 'x' among numeric labels"),
        ("a,label\nabout 1,x\n" + "1.5,x\n2.5,y\n" * 40, "row 1: column 'a' has 'about 1'"),
        (replace_cell("ash", "about 2"), "row 61: column 'ash' has 'about 2'"),
        (replace_cell("ash", np.inf), "row 61: column 'ash' has 'inf'"),
        (CSV.replace("ash,", "hue,", 1), "2 columns named 'hue'"),
        (CSV[:-20], "row 178: expected 14 fields, found 11"),
        (CSV.replace(",third", ',"third', 1), "unclosed quote"),
        ("", "is empty"),
        ("a;label\n1.234;x\n950;y\n", "1.234, whose separator could"),
        (CSV.encode("utf-16"), "not UTF-8"),
        ((CSV + BODY.replace("third", "é")).encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_invalid_table_is_rejected_by_name(content, message):
    with pytest.raises(glorot.UserError, match=message):
        load_frame(content) if isinstance(content, pd.DataFrame) else load_text(content)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.zip", "a.csv.gz"])
def test_corrupt_file_is_rejected_by_name(name):
    with pytest.raises(glorot.UserError, match=name):
        load_text(CSV, name)


def test_oversized_table_is_rejected(monkeypatch):
    with pytest.raises(glorot.UserError, match="more than 50,000 columns"):
        load_text(("1," * 50_000 + "1\n") * 2)
    with pytest.raises(glorot.UserError, match="'city' has 1,001 categories"):
        load_text("city,label\n" + "".join(f"c{i % 1001},{i % 2}\n" for i in range(4000)))
    with zipfile.ZipFile("bomb.zip", "w") as archive:
        archive.writestr("a.csv", CSV)
        archive.filelist[0].file_size = 5 * 10**9
    with pytest.raises(glorot.UserError, match=r"unpacks to 5\.0 GB"):
        load_path("bomb.zip")
    monkeypatch.setattr(files, "MAX_ROW_COUNT", 177)
    with pytest.raises(glorot.UserError, match="more than 177 rows"):
        load_text(CSV)


def test_python_objects_give_same_result_as_files(expected):
    x, y = FEATURES.to_numpy(), WINE.label
    shuffled_index = FEATURES.set_axis(ROW_NUMBERS[::-1])
    for value in (
        WINE,
        (x, y),
        (shuffled_index, y),
        (torch.tensor(x), list(y)),
        (x.tolist(), TARGET),
    ):
        assert_same_inputs(load_object(value), expected)
    categorical = WINE.assign(
        grade=pd.Categorical(ROW_NUMBERS % 3), label=TARGET.astype("category")
    )
    encoding = load_object(categorical).encoding
    assert encoding.encode_inputs(categorical)[1, 13:].tolist() == [0, 1, 0]
    assert encoding.decode_labels([2]).tolist() == [2]


def test_stored_objects_are_content_addressed():
    x, y, out = FEATURES.to_numpy(), TARGET.to_numpy(), Path("out")
    for first, same, other in [(WINE, WINE.copy(), WINE[1:]), ((x, y), (x.copy(), y), (x + 1, y))]:
        assert store_dataset(first, out) == store_dataset(same, out) != store_dataset(other, out)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(3), "not ndarray"),
        ((FEATURES, TARGET[1:]), "x has 178 rows, and y has 177"),
        ((WINE, WINE.label), "contains the label column"),
        (([[1, 2], [3]], [0, 1]), "can't convert x"),
        (([[1], [3]], ["a", None]), "example 1 has a missing value"),
        (WINE.assign(ash=[[1]] * 178), "one value per cell"),
    ],
)
def test_invalid_object_is_rejected(value, message):
    with pytest.raises(glorot.UserError, match=message):
        store_dataset(value, Path("out"))
