import pytest

from app.core.errors import InputError
from app.tables.reader import read_table


def test_thousands_follow_the_files_decimal_mark():
    table = read_table(b"a;b\n1.234;0,5\n999;1.234,5\n", "t")
    assert table.matrix(["a", "b"]).tolist() == [[1234, 0.5], [999, 1234.5]]


def test_switch_words_are_numbers_only_in_a_column_of_them():
    table = read_table(b"pump,flow\nRunning,1.5\nSTOPPED,Off\n", "t")
    assert table.numbers("pump", process=True).values.tolist() == [1, 0]
    assert table.numbers("flow", process=True).states == {1: "Off"}


def test_a_wrong_column_name_gets_a_suggestion():
    table = read_table(b"% Silica Concentrate,air,air\n1,2,3\n", "t.csv")
    assert table.require("silica concentrate", "--target") == "% Silica Concentrate"
    with pytest.raises(InputError, match=r"--target: .* Did you mean '% Silica Concentrate'"):
        table.require("% Silica Concentrat", "--target")
    with pytest.raises(InputError, match="several columns named 'air'"):
        table.require("air", "--target")


def test_other_ways_to_write_a_minus_count_in_process_values_only():
    table = read_table(b"level\n(1.5)\n0.2-\n3\n", "t")
    assert table.numbers("level", process=True).values.tolist() == [-1.5, -0.2, 3]
    assert list(table.numbers("level").states) == [0, 1]


def test_a_unit_in_a_cell_is_dropped_only_if_it_is_the_whole_columns():
    table = read_table(
        b"a,b (t/h),c,d\n400 t/h,400 t/h,500 ppm,1 g/t\n410t/h,410,0.05,2 ppm\n", "t"
    )
    assert table.matrix(["a", "b (t/h)"]).tolist() == [[400, 400], [410, 410]]
    assert table.numbers("c").states == {0: "500 ppm"}
    assert len(table.numbers("d").states) == 2
