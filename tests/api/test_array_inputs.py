"""Every container and id type gives the value of the plain arrays."""

import datetime as dt
import uuid
from decimal import Decimal
from operator import methodcaller

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import rankgauge as rg
from rankgauge.columns import keys
from tests.oracles import brute_gauc

CONTAINERS = {
    "list": np.ndarray.tolist,
    "tuple": lambda array: tuple(array.tolist()),
    "column vector": lambda array: array[:, None],
    "strided": lambda array: np.repeat(array, 2)[::2],
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "objects": lambda array: array.astype(object),
    "masked": np.ma.array,
    "pandas": lambda array: pd.Series(array, index=np.arange(len(array))[::-1]),
    "pandas nullable": lambda array: pd.Series(array).convert_dtypes(),
    "pandas arrow": lambda array: pd.Series(array).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": pd.Categorical,
    "pandas frame": pd.DataFrame,
    "polars": pl.Series,
    "polars frame": lambda array: pl.DataFrame({"x": array}),
    "arrow": pa.array,
    "arrow chunks": lambda array: pa.chunked_array([array[:9], array[9:]]),
    "torch": torch.tensor,
}
DAY = np.datetime64("2026-01-01")
IDS = {
    **{name: methodcaller("astype", name) for name in ["i1", "u2", "i4", "u8", "f4", "f8"]},
    "negative": lambda ids: -ids,
    "above 2^53": lambda ids: (2**53 + ids).tolist(),
    "above 2^64": lambda ids: [2**70 + id_ for id_ in ids.tolist()],
    "text": lambda ids: [f"用户{id_}" for id_ in ids],
    "leading zeros": lambda ids: ["0" * id_ + "7" for id_ in ids.tolist()],
    "1 and '1'": lambda ids: [id_ // 2 if id_ % 2 else str(id_ // 2) for id_ in ids.tolist()],
    "shared strings": lambda ids: np.array([f"u{id_}" for id_ in range(99)], object)[ids],
    "numpy text": lambda ids: ids.astype("U3"),
    "numpy bytes": lambda ids: ids.astype("S3"),
    "numpy variable text": lambda ids: ids.astype(np.dtypes.StringDType()),
    "pandas text": lambda ids: pd.Series(ids).astype("string"),
    "pandas time zone": lambda ids: pd.Series(DAY + ids).dt.tz_localize("Asia/Shanghai"),
    "polars text": lambda ids: "a long prefix that all share " + pl.Series(ids).cast(pl.String),
    "polars categorical": lambda ids: pl.Series(ids.astype(str)).cast(pl.Categorical),
    "polars decimal": lambda ids: pl.Series(ids).cast(pl.Decimal(30, 2)),
    "polars 128 bits": lambda ids: pl.Series([id_ << 70 for id_ in ids.tolist()], dtype=pl.Int128),
    "arrow decimal": lambda ids: pa.array(ids).cast(pa.decimal256(50, 0)),
    "arrow dictionary": lambda ids: pa.array(ids.astype(str)).dictionary_encode(),
    "numpy dates": lambda ids: DAY + ids,
    "dates": lambda ids: [dt.date(2026, 1, 1 + id_) for id_ in ids.tolist()],
    "uuids": lambda ids: [uuid.UUID(int=id_) for id_ in ids.tolist()],
    "two columns": lambda ids: (ids // 5, ids % 5),
    "two wide columns": lambda ids: ((ids // 5 - 2) * 2**61, (ids % 5 - 2) * 2**61),
    "three columns": lambda ids: ((ids // 10).astype(str), ids // 5 % 2 == 0, DAY + ids % 5),
    "text that joins alike": lambda ids: tuple(
        zip(*[("x" * (1 + id_), "x" * (24 - id_)) for id_ in ids.tolist()], strict=True)
    ),
    "key frame": lambda ids: pd.DataFrame({"a": ids // 5, "b": ids % 5}),
}


def expected(log, **options):
    return pytest.approx(brute_gauc(log["click"], log["base"], log["user"], **options), abs=1e-12)


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_containers(wrap, log):
    labels, scores, ids, weights = (wrap(log[name]) for name in ("click", "base", "user", "weight"))
    value = rg.gauc(labels, scores, ids, sample_weight=weights)
    assert type(value) is float
    assert value == expected(log, sample_weight=log["weight"])


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("as_ids", IDS.values(), ids=IDS)
def test_id_types(as_ids, log):
    assert rg.gauc(log["click"], log["base"], as_ids(log["user"])) == expected(log)


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize(
    "ids",
    [
        ["a", "a", None, None],
        ["a", "a", np.nan, pd.NA],
        [1.0, 1.0, np.nan, np.nan],
        np.array(["2026", "2026", "NaT", "NaT"], "datetime64[D]"),
        np.ma.array([1, 1, 1, 1], mask=[0, 0, 1, 1]),
        pd.Series([0, 0, None, None], dtype="Int64"),
        pd.Categorical(["a", "a", None, None]),
        pl.Series([0, 0, None, None]),
        pl.Series(["", "", None, None]),
        pa.array([0, 0, None, None]),
        ([1, 1, 1, 1], ["a", "a", None, None]),
    ],
)
def test_missing_ids_join_no_group(ids):
    labels, scores = [0, 1, 0, 1], [1, 2, 4, 3]
    with pytest.raises(rg.InputError, match="NaN or null in 2 rows, first at row 2"):
        rg.gauc(labels, scores, ids)
    assert rg.gauc(labels, scores, ids, missing="drop") == 1


def test_nulls_do_not_round_large_ids_together():
    ids = pl.Series([2**53, 2**53, 2**53 + 1, 2**53 + 1, None])
    assert rg.gauc([0, 1, 0, 1, 0], [1, 2, 3, 4, 5], ids, missing="drop") == 1


def test_ids_whose_hashes_collide_stay_apart(log, monkeypatch):
    monkeypatch.setattr(keys, "hash_rows", lambda _, out: out.fill(0))
    monkeypatch.setattr(
        pl.Series, "hash", lambda series: pl.zeros(len(series), pl.UInt64, eager=True)
    )
    assert rg.gauc(log["click"], log["base"], pl.Series(log["user"].astype(str))) == expected(log)
    assert rg.gauc(log["click"], log["base"], log["user"].astype("U3")) == expected(log)


@pytest.mark.parametrize(
    "scores",
    [
        [2**53, 2**53 + 1],
        [2**70, 2**70 + 1],
        [float(2**53), 2**53 + 1],
        [Decimal("0.1"), Decimal("0.10000000000000000001")],
        pl.Series([Decimal("0.1"), Decimal("0.10000000000000000001")]),
        np.array([1, 1 + np.finfo(np.longdouble).eps], np.longdouble),
        np.array([-128, 127], np.int8),
        np.array([0, 2**32 - 1], np.uint32),
        np.array([0.1, 0.2], np.float16),
        torch.tensor([0.1, 0.2], dtype=torch.bfloat16, requires_grad=True),
        [False, True],
    ],
)
def test_scores_are_never_narrowed(scores):
    assert rg.auc([0, 1], scores) == 1


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize(
    ("ids", "first", "second"),
    [
        ([5, 5, 6, 6], 5, 6),
        (pl.Series(["a", "a", "b", "b"]), "a", "b"),
        (pd.Categorical(["b", "b", "a", "a"]), "b", "a"),
        (([1, 1, 1, 1], ["a", "a", "b", "b"]), (1, "a"), (1, "b")),
        (DAY + np.array([0, 0, 1, 1]), dt.date(2026, 1, 1), pd.Timestamp("2026-01-02")),
    ],
)
def test_custom_weights_are_found_by_id(ids, first, second):
    assert rg.gauc([0, 1, 0, 1], [1, 2, 4, 3], ids, weighting={first: 3, second: 1}) == 0.75


@pytest.mark.parametrize("spoil_hashes", [False, True])
def test_many_strings_that_differ_in_one_byte(spoil_hashes, monkeypatch):
    """At every place, in strings that lie in their views and in buffers. No hash may merge them."""
    monkeypatch.setattr(keys, "MANY_OBJECTS", 2)
    if spoil_hashes:
        monkeypatch.setattr("rankgauge.kernels.strings.MIXER", np.uint64(0))
    for length in (3, 12, 13, 16, 17, 36):
        for at in range(length):
            pair = ["a" * length, "a" * at + "b" + "a" * (length - at - 1)]
            ids = pl.concat([pl.Series(["x", pair[0]]), pl.Series(pair + pair[1:])], rechunk=False)
            assert rg.gauc([0, 1, 0, 1], [1, 2, 3, 4], ids[1:]) == 1


def test_a_matrix_of_decimals_is_binned_by_its_values():
    random = np.random.default_rng(0)
    labels, scores = random.integers(3, size=40), random.random((40, 3)).round(3)
    decimals = [[Decimal(str(score)) for score in row] for row in scores]
    by_class = [rg.auc(labels == class_, np.floor(2 * scores[:, class_])) for class_ in range(3)]
    assert rg.multiclass_auc(labels, decimals, thresholds=3) == pytest.approx(np.mean(by_class))
