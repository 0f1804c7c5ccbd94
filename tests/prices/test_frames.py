from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from arena.core.errors import InputError
from arena.prices import ReadOptions, load_history, read_prices
from arena.prices.table import PriceTable

DAYS = pd.date_range("2024-01-15", periods=3)
WIDE = pd.DataFrame({"A": [10.0, 11, 22], "B": [50.0, 40, 100]}, DAYS)
LONG = WIDE.rename_axis(index="date", columns="ticker").stack().rename("close")
FRAMES = {
    "wide": WIDE,
    "newest first": WIDE[::-1],
    "integers": WIDE.astype(int),
    "nullable": WIDE.astype("Float64"),
    "objects": WIDE.astype(object),
    "texts": WIDE.astype(str),
    "zoned": WIDE.tz_localize("Asia/Tokyo"),
    "periods": WIDE.to_period(),
    "date objects": WIDE.set_axis(DAYS.date),
    "written dates": WIDE.set_axis(DAYS.strftime("%d %b %Y")),
    "packed dates": WIDE.set_axis([20240115, 20240116, 20240117]),
    "date column": WIDE.reset_index(),
    "long": LONG.reset_index(),
    "long series": LONG,
    "fields": pd.concat({"Open": WIDE + 1, "Close": WIDE}, axis=1),
    "fields last": pd.concat({"Open": WIDE + 1, "Close": WIDE}, axis=1).swaplevel(axis=1),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frame_layouts(name):
    history = load_history(FRAMES[name])
    assert history.assets == ("A", "B")
    np.testing.assert_allclose(history.payoffs.T, [[1.1, 2], [0.8, 2.5]])
    assert [str(day) for day in history.dates] == ["2024-01-16", "2024-01-17"]


def test_a_series_is_one_asset():
    assert load_history(WIDE["B"]).assets == ("B",)
    assert load_history(pd.Series([5, 10])).payoffs.tolist() == [[2]]


def test_sliced_range_index_is_not_years():
    assert load_history(pd.DataFrame({"A": np.arange(5.0, 3000)})[1990:2020]).dates is None


def test_the_history_does_not_share_the_frames_memory():
    frame = WIDE / WIDE.mean()
    assert not np.shares_memory(
        load_history(frame, ReadOptions(values="gross")).payoffs, frame.to_numpy()
    )


def test_the_empty_row_of_pct_change_is_the_start():
    returns, prices = (
        load_history(WIDE.pct_change(), ReadOptions(values="returns")),
        load_history(WIDE),
    )
    np.testing.assert_allclose(returns.payoffs, prices.payoffs)
    assert (returns.first_date, returns.years) == (prices.first_date, prices.years)


def assert_histories_equal(actual, expected):
    np.testing.assert_allclose(actual.payoffs, expected.payoffs, rtol=1e-14)
    np.testing.assert_array_equal(actual.dates, expected.dates)
    np.testing.assert_array_equal(actual.tradable, expected.tradable)
    assert actual.notes[0] == expected.notes[0]
    for field in ("assets", "first_date", "spacing", "cash", "years"):
        assert getattr(actual, field) == getattr(expected, field)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Date,Close\n2024-01-15,1.001\n2024-01-16,0.999\n2024-01-17,1.002\n", None),
        ("Date,A,B\n202401,1,\n202402,,2\n202403,-3,4\n202404,2,\n", "percent"),
        ("Date,A,B\n2024-01-15,0,0\n2024-01-16,-1,0.1\n2024-01-17,,0.1\n", "returns"),
        ("Date,Adj Close\n2024-01-15,10\n2024-01-16,5\n", None),
        ("Date,Close,Splits\n2024-01-15,40,0\n2024-01-16,11,4\n", None),
        ("A,B\n1.01,0.99\n0.98,1.02\n", "gross"),
        ("Date,A\n2024-01-15 10:00,5\n2024-01-15 11:00,6\n", None),
    ],
)
def test_read_prices_round_trips(write_file, text, values):
    path = write_file(text)
    assert_histories_equal(
        load_history(read_prices(path, values=values)),
        load_history(path, ReadOptions(values=values)),
    )


def test_edited_frames_are_validated_again():
    frame = read_prices("ecb")
    assert_histories_equal(load_history(frame), load_history("ecb"))
    part = load_history(frame.loc["2020":, ["EUR", "USD"]])
    assert (part.cash, str(part.first_date)) == (0, "2020-01-02")
    assert load_history(frame.drop(columns="EUR")).cash is None
    assert load_history(frame.div(frame["USD"], axis=0)).cash is None
    with pytest.raises(InputError, match="also valid prices"):
        load_history(frame / frame.shift())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame(), "empty"),
        (np.ones((3, 2)), "not ndarray"),
        ([], "no prices given"),
        (WIDE.replace(40, -1), "2024-01-16: B is -1"),
        (WIDE.set_axis([DAYS[0], pd.NaT, DAYS[2]]), "row 2"),
        (WIDE.T, "each date a row of its own"),
        (WIDE > 0, "no rows of prices|no column of prices"),
        (pd.DataFrame(np.full((2, 10_001), 5.0)), "limit is 10,000"),
    ],
)
def test_invalid_input_is_rejected(source, message):
    with pytest.raises(InputError, match=message):
        load_history(source)


def test_extrema_follow_the_values_of_a_copied_table():
    table = PriceTable("source", ("A",), np.array([[1.0], [3.0]]), None)
    doubled = replace(table, values=2 * table.values)
    assert [table.extrema, doubled.extrema, table.extrema] == [(1, 3), (2, 6), (1, 3)]
