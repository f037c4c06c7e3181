import pytest

from leastwise.core.errors import InvalidData
from leastwise.features.options import Roles
from tests.tables.helpers import fit


@pytest.fixture(scope="module")
def houses():
    return fit("price,id,area,city\n1,1,2.5,Oslo\n2,2,3,Rome\n4,3,5,Oslo\n", target="price")


@pytest.mark.parametrize(
    "data",
    [
        [{"city": "rome ", "extra": {"a": []}, "area": 7}],
        {"CITY": ["Rome"], " Area": ["7"]},
        "city;area\nRome;7,0\n",
        "7,Rome",
        "7,Rome,\n",
        "0,9,7,Rome\n",
        ",9,7,Rome\n",
    ],
)
def test_columns_match_by_name_or_by_position(houses, data):
    assert houses.replay(data).rows == [[7, 1]]


@pytest.mark.parametrize(
    ("data", "message", "columns"),
    [
        ([{"aera": 1, "city": "Oslo"}], "needs 'area'.*Did you mean 'aera'", ["area"]),
        ([{"AREA": 1, "Area": 2, "city": "Oslo"}], "needs 'area'", ["area"]),
        ([{"area": "big", "city": "Oslo"}], "Row 1 of 'area' is 'big'", ["area"]),
        ("area,city\n1,Oslo\n2,Paris\n", "Row 2 of 'city' is 'Paris'.*not seen", ["city"]),
        ("1,2,Oslo\n", "3 columns without names.*takes 2.*or the 4", []),
        (([[1], [2]],), "flat list", []),
        ("area,city\n", "no rows", []),
    ],
)
def test_rows_that_do_not_match_are_refused(houses, data, message, columns):
    with pytest.raises(InvalidData, match=message) as caught:
        houses.replay(data)
    assert caught.value.columns == columns


def test_rows_that_cannot_be_predicted_keep_their_place(houses):
    result = houses.replay("area,city\n1,Paris\n,Oslo\n3,Oslo\n", unseen="null")
    assert result.rows == [None, None, [3, 0]]
    assert (result.codes, result.encoded.rows_dropped) == (
        ["rows_dropped", "unseen_category", "outside"],
        1,
    )


def test_targets_and_weights_are_found_when_needed(houses):
    result = houses.replay("w,city,area,Price\n2,Oslo,1,9\n", Roles(weights="w"), target=True)
    assert (result.y.tolist(), result.weights.tolist()) == ([9], [2])
    assert houses.replay("9,1,1,Oslo\n", target=True).y.tolist() == [9]
    with pytest.raises(InvalidData, match="no targets"):
        houses.replay("area,city\n1,Oslo\n", target=True)


def test_a_matrix_matches_by_position_unless_it_has_names():
    model = fit(([[1, 2], [3, 5]], [1, 2], ["a", "b"]))
    assert model.replay(([[7, 8]],)).rows == [[7, 8]]
    assert model.replay(([[7, 8]], None, ["b", "a"])).rows == [[8, 7]]
    assert model.replay(([[7, 8]], [9]), target=True).y.tolist() == [9]
    with pytest.raises(InvalidData, match="3 columns"):
        model.replay(([[7, 8, 9]],))
    with pytest.raises(InvalidData, match="as `y`"):
        model.replay(([[7, 8]],), target=True)


def test_the_training_matrix_gives_the_training_terms_whatever_the_order_of_features():
    x = [[1, 2], [3, 5]]
    model = fit((x, [1, 2]), features=["x1", "x0"])
    result = model.replay((x,))
    assert (result.rows, result.codes) == (model.rows, ["column_order"])


def test_one_column_cannot_stand_in_for_two_features():
    model = fit({"a": [1, 2], "A": [3, 5], "y": [1, 2]}, target="y")
    with pytest.raises(InvalidData, match="needs 'A'"):
        model.replay([{"a": 1}])


@pytest.mark.parametrize(
    ("training", "data", "rows"),
    [
        ("a,y\n1,2\n", "a\n1\n\n3\n\n", [[1], None, [3]]),
        ("a,y\n1,2\n", "a\n\n1\n", [None, [1]]),
        ("a,y\n1,2\n", 'a\n1\n""\n', [[1], None]),
        ("a,y\n1,2\n", "NA\n1\n \n3\n", [None, [1], None, [3]]),
        ("a,y\n1,2\n", "a\n1,5\n2,5\n", [[1.5], [2.5]]),
        ("a;y\n1,5;2\n", "1,5\n2,5\n", [[1.5], [2.5]]),
        ("a;y\n1,5;2\n", "a\n1,234\n", [[1.234]]),
        ("a;b;y\n1,5;1;2\n", "1.234;1,234\n", [[1234, 1.234]]),
        ("a;y\n1,5;2\n", [{"a": "1.234"}], [[1.234]]),
        ("body mass,y\n1,2\n", "body mass\n7\n", [[7]]),
        ("a,y\nOslo,1\nNew York,2\n", "New York\nOslo\n", [[0], [1]]),
        ("a,y\nOslo,1\nArea 51,2\n", "Area 51\n", [[0]]),
        ("a,b,y\nu,p,1\nv,q,2\n", "v,p\n", [[1, 0]]),
        ("2019,2020,y\n1,2,3\n", "2020,2019\n2001,2002\n", [[2002, 2001]]),
        ("a,y\n3,1\n", "a,note\n4,\n", [[4]]),
    ],
)
def test_a_file_that_reads_two_ways_is_read_as_in_training(training, data, rows):
    assert fit(training).replay(data).rows == rows


def test_spellings_of_missing_and_of_dates_are_remembered():
    model = fit("d,a,y\n13/01/1970,1,2\n14/01/1970,2,3\n", features=["d", "a"], na=["-9"])
    result = model.replay("d,a\n01/02/1970,1\n1970-01-03,1\n01/02/1970,-9\n")
    assert result.rows == [[31, 1], [2, 1], None]
    assert model.replay(([[31, 1]],)).rows == [[31, 1]]
    with pytest.raises(InvalidData, match="not a date like the others"):
        model.replay("d,a\n01/13/1970,1\n")
    with pytest.raises(InvalidData, match="a number where a date is needed"):
        model.replay("d,a\n45000,1\n")
