import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lamaudit.core.errors import InputError
from lamaudit.core.tables import parse_number, read_table
from lamaudit.core.text import read_lines, read_text

PLAIN = "name,value\ncafé,1.5\nb,-1200.25\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        *(PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")),
        *(PLAIN.replace("\n", ending) for ending in ("\r\n", "\r", "\r\r\n", "\n\n")),
        PLAIN.replace("é", "e\u0301"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",", "   "),
        "sep=;\nName;VALUE (s)\ncafé;1,5\nb;-1.200,25\n",
        'name,value\n"café","1,5"\n"b","\u22121\u202f200,25"\n',
        'name,value\ncafé,1.5\nb,"-1,200.25"\n',
        "The name and value of each run,,\n,,\n,value,name\n,1.5,café\n,,\n,-1200.25,b\n",
        "# name,value\nname,value,\ncafé,1.5,\n# a remark\nname,value\nb,-1.20025e3,\n",
        "| name | value |\n|:--|--:|\n| café | 1.5 |\n| b | -1200.25 |\n",
        "name,value\ncafé,1.5%\nb,-1200.25 %\n",
    ],
)
def test_one_table_however_it_was_saved(saved, content):
    table = read_table(saved(content), ["name", "value"])
    assert table.texts("name") == ["café", "b"]
    assert table.numbers("value") == [1.5, -1200.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,value\n", "no rows"),
        ("name,size\na,1\n", "line 1: no column is named 'value'.*'name', 'size'"),
        ("name,Value,VALUE\na,1,2\n", "columns 2 and 3"),
        ("name,value\na,1,5\n", "line 2: this row has more cells"),
        ("name,value\n\na,\n", "line 3: the cell in column 'value' is empty"),
        ("name,value\na,1\nb,nan\n", "line 3: 'nan'.*not a finite number"),
        ("name,value\na,1e999\n", "not a finite number"),
        ("name;value\na;1,5\nb;2,5\nc;2.5\n", "line 4: '2.5'.*decimal mark ','"),
        ("name;value\na;7\nb;1,234\n", "line 3: '1,234' is ambiguous"),
        ("name;value\na;1.234\n", "'1.234' is ambiguous"),
        ("name,value\na,80%\nb,0.7\n", "line 3.*different scales"),
        ('name,value,note\na,1,"open\nb,2,\n', "line 2: .*quote"),
        (b"PK\x03\x04rest", "workbook"),
        (b"\x89PNG\0\x81\x8d\xff", "not text"),
        (PLAIN.encode("utf-16-be"), "not text.*Save it as UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content), ["name", "value"]).numbers("value")


def test_the_column_or_the_user_settles_the_decimal_mark(saved):
    def values(content, decimal=None):
        return read_table(saved(content), ["name", "value"]).numbers("value", decimal)

    assert values("name;value\na;1,234\nb;0,500\n") == [1.234, 0.5]
    assert values("name;value\na;1,234\n", ".") == [1234]
    assert values("name,value\na,1.234\n") == [1.234]


def test_aliases_optional_columns_and_lines(saved):
    table = read_table(
        saved('Title\nBegin [s],note\n1,"a\nb"\n2,c\n'), [("start", "begin")], ["end"]
    )
    assert (table.heading("start"), "end" in table, table.lines) == ("Begin [s]", False, [3, 5])


@given(st.floats(-1e12, 1e12))
def test_any_number_survives_either_convention(value):
    text = f"{value:,.4f}"
    swapped = text.translate(str.maketrans(".,", ",."))
    assert parse_number(text) == parse_number(swapped, ",") == float(f"{value:.4f}")
    assert parse_number(repr(value)) == value


@pytest.mark.parametrize("text", ["", ".", "-", "1_000", "1,23", "inf", "0x10", "1 2", "10²"])
def test_what_is_no_number(text):
    assert parse_number(text) is None


def test_lists(saved):
    path = saved('\ufeff# held out\r\n a \r\n\r\n"b, ""c""",,\r\n')
    assert read_lines(path) == [(2, "a"), (4, 'b, "c"')]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_texts_of_ids_and_symbols_are_decoded_exactly(saved, encoding):
    words = ["café", "größe", "1.5", "€5", "P03_cam01", "“x”", "±", "µs", "100%", "#", "ß", "œuf"]
    draw = random.Random(0)
    for _ in range(200):
        text = "".join(draw.choice(words) + draw.choice(",;\n") for _ in range(draw.randint(1, 9)))
        assert read_text(saved(text.encode(encoding))) == text
