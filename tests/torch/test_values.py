"""The torch classes and the device engine give the in-memory engine's numbers."""

import math

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.classification import BinaryAUROC, MulticlassAUROC

import rankgauge as rg
import rankgauge.torch as rt
from rankgauge.api.arrays import call
from rankgauge.columns import convert
from rankgauge.metrics.bins import FINE_BINS, fine_bin
from rankgauge.metrics.registry import parse_metric
from tests.oracles import close
from tests.tensor_logs import VARIANTS, batches, columns_for, in_memory

CUTS = [1, 90, 90, 250]


def after(metric, columns, device, names=None, cuts=CUTS):
    for batch in batches(columns, cuts, device):
        metric.update(**{k: v for k, v in batch.items() if names is None or k in names})
    return metric.compute()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", VARIANTS)
def test_every_metric_by_name(metric, weighted, device):
    columns = columns_for(metric, weighted=weighted)
    expected = close(in_memory(metric, columns))
    assert after(rt.SingleMetric(metric), columns, device).item() == expected
    assert after(rt.MetricSet([metric]), columns, device)[metric].item() == expected


def test_many_metrics_from_one_copy(device):
    names = ["auc", "gauc", "ndcg@3", "xauc", "gxauc", "ne", "pr_auc", "auc(thresholds=5)"]
    columns, metrics = columns_for("auc"), rt.MetricSet(names)
    values = after(metrics, columns, device)
    assert [values[n].item() for n in names] == close([in_memory(n, columns) for n in names])
    assert sum(t.nbytes for name, t in metrics.metric_state.items() if name != "header") == 13 * 400


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (rt.AUC, "auc"),
        (rt.GroupedAUC, "uauc"),
        (lambda: rt.GroupedAUC(weighting="clicks"), "gauc(weighting=clicks)"),
        (rt.XAUC, "xauc"),
        (lambda: rt.XAUC(0.5, 50, seed=3), "xauc(max_pairs=50, seed=3)"),
        (lambda: rt.XAUC(1e-3, ties="strict"), "xauc(sample_ratio=0.001, ties=strict)"),
        (lambda: rt.GroupedXAUC(2), "gxauc"),
        (lambda: rt.GroupedXAUC(ties="strict"), "gxauc(ties=strict)"),
        (lambda: rt.NormalizedEntropy(0.4), "ne(eta=0.4)"),
    ],
)
def test_classes(make, name, device):
    columns = columns_for(name, weighted=True)
    names = ["preds", "target", "weight", *["grouping_key"] * parse_metric(name).needs.groups]
    value = after(make(), columns, device, names)
    assert (value.dtype, value.shape, value.device.type) == (torch.float64, (), device)
    assert value.item() == close(in_memory(name, columns))


def test_eta_bounds_the_mean_label():
    constant_loss = -(math.log(0.4) + 9 * math.log(0.6)) / 10
    assert rg.normalized_entropy([1] + [0] * 9, [0.5] * 10, eta=0.4) == close(
        math.log(2) / constant_loss
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["xauc", "xauc(ties=strict)", "unique_ratio"])
def test_means_over_batches(name, weighted, device):
    columns = columns_for(name, weighted=weighted)
    metric = rt.XAUC(in_batch=True, max_pairs=3, ties="strict" if "strict" in name else "half")
    metric, values = rt.UniqueRatio() if name == "unique_ratio" else metric, []
    for batch in batches(columns, [0, 90, 90, 250], device):
        given = [batch["preds"], *[batch["target"]] * (name != "unique_ratio")]
        metric.update(*given, weight=batch.get("weight"))
        if len(given[0]):
            values.append(in_memory(name, {k: v.cpu().numpy() for k, v in batch.items()}))
    metric.update(*(column[:5] for column in given), weight=torch.zeros(5))
    if name == "xauc":  # a batch without a pair is skipped
        metric.update(torch.rand(5, device=device), torch.ones(5))
    assert metric.compute().item() == close(np.mean(values))


@pytest.mark.parametrize("k", [1, 3, 20])
@pytest.mark.parametrize("mask", [None, (50,), (50, 8)])
def test_recall_at_k(k, mask, device):
    random = np.random.default_rng(k)
    columns = {
        "preds": random.integers(4, size=(50, 8)) / 4,
        "target": random.random((50, 8)) < 0.3,
    }
    columns["preds"][columns["preds"] == 0] = -np.inf
    if mask:
        columns["weight"] = random.random(mask) < 0.7
    options = {"k": k, "average": "micro", "sample_weight": columns.get("weight")}
    expected = rg.recall_at_k(columns["target"], columns["preds"], **options)
    assert after(rt.RecallAtK(k), columns, device, cuts=[7, 7, 30]).item() == close(expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", [m for m in VARIANTS if "custom" not in m and "debiased" not in m])
@pytest.mark.parametrize("device", ["device code on the CPU", "cuda"], indirect=True)
def test_array_functions_stay_on_the_device(name, weighted, device, monkeypatch):
    columns, metric = columns_for(name, weighted=weighted), parse_metric(name)
    expected, (batch,) = in_memory(name, columns), batches(columns, [], device)
    monkeypatch.setattr(call, "check_rows", None)
    given = (batch["target"], batch["preds"], batch.get("weight"), "error", batch["grouping_key"])
    assert call.value_of(metric.definition, *given, **metric.options) == close(expected)


def test_array_functions_on_lists_composite_keys_and_gaps(device):
    columns = columns_for("auc")
    (batch,) = batches(columns, [], device)
    (preds, target, user), (scores, labels, ids) = batch.values(), columns.values()
    on_lists = rg.ndcg_at_k(target.view(40, 10), preds.view(40, 10), k=3)
    assert on_lists == close(rg.ndcg_at_k(labels.reshape(40, 10), scores.reshape(40, 10), k=3))
    odd = torch.arange(400, device=device) % 2 == 1
    assert rg.gauc(target, preds[:, None], (user, odd)) == close(
        rg.gauc(labels, scores, (ids, np.arange(400) % 2))
    )
    holed = preds.masked_fill(odd, math.nan)
    assert rg.gauc(target, holed, user, missing="drop") == close(
        rg.gauc(labels[::2], scores[::2], ids[::2])
    )
    with pytest.raises(rg.InputError, match="y_score is NaN or null in 200 rows"):
        rg.auc(target, holed)
    with pytest.raises(rg.InputError, match="Lengths differ"):
        rg.auc(target[1:], preds)


SCORES = st.sampled_from([-math.inf, -1.0, -0.0, 0.0, 1e-300, 1.0, 1 + 2**-52, math.inf])
WEIGHTS = st.sampled_from([1e-120, 0.3, 1.0, 1e120])


@pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
@pytest.mark.parametrize("device", ["device code on the CPU", "cuda"], indirect=True)
@given(
    st.lists(st.tuples(SCORES, st.integers(0, 3), st.integers(0, 2), WEIGHTS), min_size=1),
    st.booleans(),
)
def test_odd_rows_on_the_device(device, rows, weighted):
    scores, grades, users, weights = map(np.array, zip(*rows, strict=True))
    for function, labels, options in [
        (rg.gauc, grades % 2, {"weighting": "pairs"}),
        (rg.gxauc, grades, {}),
        (rg.gpnr, grades, {}),
        *[(rg.ndcg_at_k, grades, {"k": 2}), (rg.map_at_k, grades % 2, {"k": 3})] * (not weighted),
    ]:
        arrays = [labels, scores, users, weights]
        *tensors, weight = (torch.tensor(array, device=device) for array in arrays)
        expected = function(*arrays[:3], sample_weight=weights if weighted else None, **options)
        found = function(*tensors, sample_weight=weight if weighted else None, **options)
        assert found == pytest.approx(expected, rel=1e-12, abs=1e-12, nan_ok=True)


def test_update_never_waits_for_the_device(monkeypatch):
    """A tensor on the meta device has no values, so any look at them raises."""
    convert.DEVICE_TYPES.add("meta")
    try:
        preds, target = torch.empty(64, device="meta"), torch.empty(64, device="meta").long()
        pooled = [rt.AUC(), rt.AUC(50), rt.XAUC(), rt.XAUC(in_batch=True), rt.NormalizedEntropy()]
        pooled += [rt.DecayAUC(), *map(rt.SingleMetric, ["mae", "accuracy", "pcoc", "log_loss"])]
        pooled += [
            rt.TrainMetricWrapper(m, 0.9, 1) for m in (rt.DecayAUC(), rt.NormalizedEntropy())
        ]
        matrix = preds.view(8, 8)
        jobs = [(metric, preds, target) for metric in pooled] + [
            (rt.GroupedAUC(), preds, target, target),
            (rt.MetricSet(["gauc", "ndcg@3"]), preds, target, (target, target)),
            (rt.SingleMetric("accuracy(top_k=2)"), matrix, target[:8]),
            (rt.RecallAtK(2), matrix, matrix),
            (rt.UniqueRatio(), target.view(8, 8)),
        ]
        for metric, *arguments in jobs:
            for weight in (None, preds[: len(arguments[0])], None):
                metric.update(*arguments, weight=weight)
            assert (metric.update_count, metric.device) == (3, preds.device)
        with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
            pooled[0].compute()
    finally:
        convert.DEVICE_TYPES.discard("meta")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_update_makes_no_synchronising_cuda_call():
    (batch,) = batches(columns_for("auc", weighted=True), [], "cuda")
    names = ["gauc", "ne", "auc(thresholds=9)"]
    metrics = [*map(rt.SingleMetric, names), rt.DecayAUC(), rt.XAUC(in_batch=True)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        for metric in metrics * 2:
            metric.update(**metric._filter_kwargs(**batch))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(0 < metric.compute() < 2 for metric in metrics)


def test_thresholds_agree_with_torchmetrics(device):
    torch.manual_seed(0)
    scores, classes = torch.randn(2_000, 3).softmax(1), torch.randint(3, (2_000,))
    ours, theirs = (
        rt.SingleMetric("multiclass_auc(thresholds=11)"),
        MulticlassAUROC(3, thresholds=11),
    )
    assert ours(scores.to(device), classes).item() == pytest.approx(
        theirs(scores, classes).item(), abs=1e-6
    )
    binary = scores[:, 0], classes == 0
    expected = pytest.approx(BinaryAUROC(thresholds=11)(*binary).item(), abs=1e-6)
    assert rt.AUC(11)(binary[0].to(device), binary[1]).item() == expected
    for kind in (np.float32, np.float64):  # a score on a threshold reaches it
        steps = (np.arange(11) / 10).astype(kind)
        assert rg.auc([0, 1] * 5 + [0], steps, thresholds=11) == rg.auc([0, 1] * 5 + [0], steps)


@pytest.mark.parametrize("scale", ["probabilities", "logits"])
@pytest.mark.parametrize("confidence", [0.05, 1, 8])
@pytest.mark.parametrize("rate", [1e-4, 1.5e-3, 0.05, 0.5])
def test_default_bins_are_within_1e_4(rate, confidence, scale):
    random = np.random.default_rng(1)
    target = random.random(500_000) < rate
    logits = math.log(rate / (1 - rate)) + confidence * (
        target - 0.5 + random.normal(size=len(target))
    )
    preds = torch.tensor(logits if scale == "logits" else 1 / (1 + np.exp(-logits))).float()
    metric = rt.DecayAUC()
    metric.update(preds, target)
    assert abs(metric.compute() - rg.auc(target, preds)) < 1e-4


def test_fine_bins_rise_over_all_floats():
    sizes = np.arange(0, 0x7F800001, 128, dtype=np.int32).view(np.float32)
    bins = fine_bin(np.concatenate([-sizes[::-1], sizes]))
    assert (bins[0], bins[-1], np.diff(bins).min()) == (0, FINE_BINS - 1, 0)


def test_torcheasyrec_values(kuairand, device):
    log = pl.read_parquet(kuairand[0])
    (expected,) = (values for name, values in kuairand[1].items() if "TorchEasyRec" in name)
    click, watch = ["click_full_model", "is_click"], ["play_time_model", "play_time_ms"]
    wrapped = "TrainMetricWrapper({}, 0.9, 8)".format
    jobs = {
        "GroupedAUC()": (rt.GroupedAUC(), [*click, "user_id"]),
        "NormalizedEntropy()": (rt.NormalizedEntropy(), click),
        wrapped("DecayAUC(thresholds=200)"): (
            rt.TrainMetricWrapper(rt.DecayAUC(200), 0.9, 8),
            click,
        ),
        wrapped("NormalizedEntropy()"): (
            rt.TrainMetricWrapper(rt.NormalizedEntropy(), 0.9, 8),
            click,
        ),
        "XAUC(in_batch=True), its ties=strict": (rt.XAUC(in_batch=True, ties="strict"), watch),
    }
    for name, (metric, columns) in jobs.items():
        for batch in log.iter_slices(1024):
            metric.update(*(torch.tensor(batch[c].to_numpy(), device=device) for c in columns))
        assert metric.compute().item() == pytest.approx(expected[name], abs=1e-6)
