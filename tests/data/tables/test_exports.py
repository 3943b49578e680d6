"""Habits of accounts, loggers and reports, each against the same data written plainly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import lamella as lm
from lamella.data.cells import parse_number
from lamella.data.dates import parse_date
from lamella.errors import DataError

ROWS = 120


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        ("500,-", ",", 500),
        ("1.200,--", ",", 1200),
        ("CHF 5.–", ".", 5),
        ("-7,- €", ",", -7),
        ("5,20-", ",", -5.2),
    ],
)
def test_a_dash_after_the_separator_is_no_cents(text, mark, number):
    assert parse_number(text, mark) == number


@pytest.mark.parametrize("names", [("code", "price", "count", "y"), ("y", "count", "price", "code")])
def test_a_column_of_codes_does_not_set_the_decimal_separator(write, names):
    rows = [
        {"code": f"40{n % 3}0.10", "price": f"{n},5", "count": f"4.{n:03}", "y": f"{n},25"} for n in range(30)
    ]
    lines = [";".join(names), *(";".join(row[name] for name in names) for row in rows)]
    data = lm.read_table(write("\n".join(lines)), "y", drop=["code", "price"])
    assert data.x[:, 0].tolist() == list(range(4000, 4030))


def test_a_list_of_choices_does_not_outvote_decimal_points(write):
    lines = ["choices\tweight\ty", *(f"1,{n % 3 + 2}\t3.{n:03}\t{n}.25" for n in range(30))]
    data = lm.read_table(write("\n".join(lines)), "y", drop=["choices"])
    np.testing.assert_allclose(data.x[:, 0], 3 + np.arange(30) / 1000)


def test_coordinates_do_not_outvote_a_decimal_comma(write):
    lines = ["lat;lon;count;y", *(f"48.{n:04}1;9.{n:04}1;4.{n:03};{n},25" for n in range(30))]
    data = lm.read_table(write("\n".join(lines)), "y", drop=["lat", "lon"])
    assert data.x[:, 0].tolist() == list(range(4000, 4030))


@pytest.mark.parametrize(
    ("own", "kept"), [("L{row}", 40), ("", 30), ("Kaikki", 30), ("C{run}", 30), ("L{run}", 30)]
)
def test_rows_that_add_up_are_data_if_they_have_an_id_of_their_own(write, random, own, kept):
    lines = ["kind,key,amount"]
    for run, amounts in enumerate(random.integers(10, 500, (10, 3))):
        usual = "C{run}" if own == "C{run}" else "L{row}"
        for kind, key, amount in [*(("Lasku", usual, x) for x in amounts), ("Maksu", own, amounts.sum())]:
            lines.append(f"{kind},{key.format(row=len(lines) + 100, run=run)},{amount}")
    data = lm.read_table(write("\n".join(lines)), "amount", task="regress", kinds={"key": "category"})
    assert len(data) == kept


def test_a_stray_quote_among_categories_swallows_no_rows(write):
    items = ["pipe", "valve"] * 30
    items[10], items[30] = '"Big valve', 'pipe 12"'
    with pytest.raises(DataError, match="line 12 opens a quote"):
        lm.read_table(write("item,y\n" + "".join(f"{item},{n}.5\n" for n, item in enumerate(items))), "y")


@pytest.mark.parametrize("name", ["timestamp", "time", "created_at"])
@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_unix_times_are_dates(write, random, name, unit):
    times = pd.date_range("2024-03-04", periods=ROWS, freq="97min")
    dated = pd.DataFrame({name: times, "a": random.normal(size=ROWS).round(2), "y": random.normal(size=ROWS)})
    counted, expected = dated.assign(**{name: times.as_unit(unit).astype("int64")}), lm.read_table(dated, "y")
    for source in (counted, write(counted.to_csv(index=False))):
        for data in (lm.read_table(source, "y"), lm.read_table(source, schema=expected.schema)):
            assert_array_equal(data.x, expected.x)
            assert_array_equal(data.times, times.to_numpy())


def test_other_long_numbers_stay_numbers():
    stamps = 1_709_510_400 + 4000 * np.arange(24)
    columns = {
        "a": np.arange(24) % 5,
        "revenue": stamps,
        "date": 2024030500 + np.arange(24)[::-1],
        "time": stamps,
        "timestamp": 2401250000 + 100 * np.arange(24),
        "ts": np.linspace(8e8, 3e9, 24).astype(int),
    }
    data = lm.read_table(columns | {"y": np.arange(24) + 0.5}, "y", kinds={"time": "number"})
    assert {column.kind for column in data.schema.inputs} == {"number"}


def test_the_bad_cell_among_unix_times_is_named():
    stamps = [str(1_709_510_400 + n) for n in range(5)]
    with pytest.raises(DataError, match="'12', which is not a date"):
        lm.read_table({"when": [*stamps, "12"]}, targets=False, kinds={"when": "date"})


def steps(times, name="time"):
    """Six sequences that count up."""
    count = len(times)
    return pd.DataFrame({"run": np.repeat(list("abcdef"), count), name: [*times] * 6}).assign(
        x=np.tile(np.arange(count) + 0.5, 6), label=np.repeat(["u", "v"] * 3, count)
    )


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(("start", "step"), [("23:45", "min"), ("06:00", "6h"), ("10:00", "min")])
def test_times_of_day_go_on_past_midnight(way, start, step):
    times = pd.date_range(f"2024-01-01 {start}", periods=30, freq=step).strftime("%H:%M:%S")
    data = lm.read_sequences(steps(times)[::way], id="run")
    assert_array_equal(data.x[..., 0], np.tile(np.arange(30) + 0.5, (6, 1)))


def test_shuffled_times_of_one_day_are_sorted():
    times = pd.date_range("2024-01-01", periods=48, freq="30min").strftime("%H:%M")
    data = lm.read_sequences(steps(times).sample(frac=1, random_state=0), id="run")
    assert_array_equal(data.x[..., 0], np.tile(np.arange(48) + 0.5, (6, 1)))


@pytest.mark.parametrize("name", ["Time (s)", "time_ms", "Elapsed time [min]"])
def test_the_name_of_a_time_may_have_a_unit(random, name):
    data = lm.read_sequences(steps(np.arange(9) / 4, name)[::-1], id="run")
    assert_array_equal(data.x, np.tile(np.c_[np.arange(9) / 4, np.arange(9) + 0.5], (6, 1, 1)))
    durations = lm.read_sequences(steps(random.uniform(size=9), name), id="run")
    assert durations.schema.time is None and durations.x.shape == (6, 9, 2)


@pytest.mark.parametrize("named", [False, True])
def test_an_id_on_its_first_row_holds_for_those_below(random, named):
    sizes = random.geometric(0.25, 30) if named else random.integers(3, 6, 30)
    owners = np.repeat(np.arange(30), sizes)
    cells = np.where(np.diff(owners, prepend=-1), [f"S{n:03}" for n in owners], "")
    columns = {"Sample ID": cells, "a": random.normal(size=len(cells)), "y": random.normal(size=len(cells))}
    assert_array_equal(lm.read_table(columns, "y", group="Sample ID" if named else None).groups, owners)


def test_ids_that_are_missing_at_random_make_no_groups(random):
    cells = [f"S{n:03}" if not n or random.random() < 0.25 else "" for n in range(400)]
    columns = {"Sample ID": cells, "a": random.normal(size=400), "y": random.normal(size=400)}
    assert lm.read_table(columns, "y").schema.group is None


@pytest.mark.parametrize("stream", [False, True])
def test_monthly_exports_of_one_record_stay_together(write, random, stream):
    records = pd.DataFrame(random.normal(size=(50, 4)).round(3), columns=list("abcy"))
    months = pd.concat(records.assign(exported=f"2024-0{month}-28") for month in range(1, 5))
    data = lm.workflows.open_data(write(months.to_csv(index=False)), target="y", stream=stream)[0]
    train, test = data.split()
    assert len(test) == 40 and not set(np.asarray(train.y)) & set(np.asarray(test.y))


@pytest.mark.parametrize("way", [1, -1])
def test_one_file_casts_doubt_on_the_date_order_of_another(write, way):
    net = lm.Network([lm.Output(loss="mse")])
    net.fit(lm.read_table({"when": [f"{day}/03/2024" for day in (20, 1, 9)], "y": [0.5, 1.5, 2.5]}, "y"))
    shown, open_, usual = (write(f"when,y\n{day}/2024,1\n") for day in ("03/20", "03/04", "20/03"))
    with pytest.raises(DataError, match=f"no date in .*{open_.name} shows"):
        lm.workflows.predict(net, *[shown, open_][::way])
    assert len(lm.workflows.predict(net, shown, usual)) == len(lm.workflows.predict(net, open_, usual)) == 2
    assert len(set(lm.workflows.predict(net, shown, open_, date_order="mdy")["prediction"])) == 2


def test_a_sample_s_id_does_not_end_the_split_by_time(random):
    ids = [f"S{n:03}" if n % 8 == 0 else "" for n in range(ROWS)]
    columns = {"date": pd.date_range("2024-03-04", periods=ROWS), "sample_id": ids}
    train, test = lm.read_table(pd.DataFrame(columns).assign(y=random.normal(size=ROWS)), "y").split()
    assert train.times.max() < test.times.min()


@pytest.mark.parametrize("dated", [False, True])
def test_wide_rows_that_agree_by_chance_are_no_copies(random, dated):
    frame = pd.get_dummies(random.integers(0, 60, 900), prefix="shop", dtype=int)
    if dated:
        frame["day"] = np.datetime64("2024-01-01") + random.integers(0, 300, 900)
    assert lm.read_table(frame.assign(y=random.choice(["u", "v"], 900)), "y").kept_together() is None


def test_a_long_pause_within_a_day_is_no_midnight():
    times = ["00:20", *(f"{19 + n // 3}:{n % 3 * 2}0" for n in range(12))]
    assert_array_equal(lm.read_sequences(steps(times), id="run").x[0, :, 0], np.arange(13) + 0.5)


def test_a_unix_time_of_each_sequence_does_not_order_its_steps():
    frame = steps(np.arange(9), "step").assign(started_at=1_709_510_400 + np.arange(54) // 9 * 9999)
    data = lm.read_sequences(frame.sample(frac=1, random_state=0), id="run")
    assert_array_equal(data.x[0, :, 0], np.arange(9) + 0.5)


def test_a_unix_time_of_0_is_missing_and_one_row_reads_as_many():
    stamps = 1_709_510_400 + 4000 * np.arange(30)
    data = lm.read_table({"updated_at": np.where(np.arange(30) == 1, 0, stamps), "y": stamps % 7 + 0.5}, "y")
    assert np.isnan(data.x[:, 0]).tolist() == [n == 1 for n in range(30)]
    row = data.schema.row_reader()({"updated_at": int(stamps[5])})
    assert_array_equal(np.float32(row), data.x[5])


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("05apr2023", "2023-04-05"),
        ("31MAY2024:04:47:36", "2024-05-31T04:47:36"),
        ("05APR23", "2023-04-05"),
        ("FY2023", "2023-01-01"),
        ("FY 23", "2023-01-01"),
        ("FY2023-24", "2023-01-01"),
        ("Q4 FY23", "2023-10-01"),
        ("FY23 Q2", "2023-04-01"),
        ("2023 [YR2023]", "2023-01-01"),
    ],
)
def test_dates_of_statistics_and_accounts(text, time):
    assert parse_date(text, "dmy") == pd.Timestamp(time).timestamp()


@pytest.mark.parametrize(
    ("headings", "first"),
    [
        (["day,a,label", "Day,Age,I will stay", ",".join(['"{""ImportId"":""Q""}"'] * 3)], "day"),
        (["Price,a,label", "Ticker,AAPL,AAPL", "Date,,"], "Date"),
    ],
)
def test_two_rows_below_the_header_may_belong_to_it(write, headings, first):
    data = lm.read_table(write("\n".join([*headings, *(f"2024-03-{n:02},{n},{n}.5" for n in range(1, 9))])))
    assert data.y.tolist() == [n + 0.5 for n in range(1, 9)] and data.schema.columns[0].name == first


def test_columns_that_are_empty_wherever_there_is_a_target_are_named(write):
    rows = (f"{n % 9 + 20},,\n,{n % 5},{n}.5\n" for n in range(30))
    assert "learned from 'age': only" in lm.read_table(write("age,pulse,label\n" + "".join(rows))).notices[-1]


@pytest.mark.parametrize(("code", "named"), [(-99, True), (-9, True), (999, True), (99, False), (0, False)])
def test_a_code_among_the_targets_is_named(random, code, named):
    y = np.where(np.arange(ROWS) % 7, random.uniform(50, 98, ROWS), code)
    result = lm.workflows.train({"a": random.normal(size=ROWS), "y": y}, target="y", epochs=1)
    assert any(f"--missing {code}" in notice for notice in result.notices) == named


@pytest.mark.parametrize("read", [False, True])
def test_rows_that_name_their_values_go_by_the_names(random, read):
    frame = pd.DataFrame(random.normal(size=(20, 3)), columns=list("abc"))
    net = lm.Network([lm.Output(loss="mse")])
    net.fit(*([lm.read_table(frame.assign(y=frame.a), "y")] if read else [frame, frame.a]))
    turned = frame[:2].iloc[:, ::-1]
    for rows in ([row for _, row in turned.iterrows()], list(turned.itertuples())):
        assert_array_equal(net.predict(rows), net.predict(frame[:2]))
