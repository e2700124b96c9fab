"""The torch classes behave as torchmetrics users expect, and refuse bad input."""

import io
import math
import pickle
import warnings
import weakref

import numpy as np
import pytest
import torch
import torchmetrics

import rankgauge as rg
import rankgauge.torch as rt
from tests.oracles import close
from tests.tensor_logs import batches, columns_for

MAKERS = {
    "AUC": rt.AUC,
    "binned AUC": lambda: rt.AUC(thresholds=20),
    "GroupedAUC": rt.GroupedAUC,
    "XAUC": rt.XAUC,
    "XAUC in batch": lambda: rt.XAUC(in_batch=True),
    "GroupedXAUC": rt.GroupedXAUC,
    "DecayAUC": rt.DecayAUC,
    "RecallAtK": lambda: rt.RecallAtK(top_k=2),
    "NormalizedEntropy": rt.NormalizedEntropy,
    "UniqueRatio": rt.UniqueRatio,
    "SingleMetric": lambda: rt.SingleMetric("mse"),
    "MetricSet": lambda: rt.MetricSet(["gauc", "ne(eta=0.1)"]),
    "smoothed DecayAUC": lambda: rt.TrainMetricWrapper(rt.DecayAUC(), 0.9, 2),
    "smoothed sums": lambda: rt.TrainMetricWrapper(
        metric_module=rt.NormalizedEntropy(), decay_step=2
    ),
    "smoothed set": lambda: rt.TrainMetricWrapper(rt.MetricSet(["gauc", "ne(eta=0.1)"]), 0.9, 2),
}
for_all = pytest.mark.parametrize("kind", MAKERS)


def steps(kind, device="cpu"):
    """The positional arguments of five updates."""
    made = []
    for batch in batches(columns_for("auc"), [80, 160, 240, 320], device):
        preds, target, user = batch.values()
        if kind == "RecallAtK":
            made.append([preds.view(-1, 8), target.view(-1, 8)])
        elif kind == "UniqueRatio":
            made.append([preds])
        else:
            made.append([preds, target, *[user] * ("Grouped" in kind or "set" in kind.lower())])
    return made


def number(value):
    return sum(value.values()).item() if isinstance(value, dict) else value.item()


def fed(metric, updates):
    for arguments in updates:
        metric.update(*arguments)
    return metric


def value_of(kind, updates):
    return number(fed(MAKERS[kind](), updates).compute())


@for_all
def test_forward_gives_the_batch_and_keeps_the_epoch(kind, device):
    metric, updates = MAKERS[kind](), steps(kind, device)
    for arguments in updates:
        assert number(metric(*arguments)) == close(value_of(kind, [arguments]))
    assert number(metric.compute()) == number(metric.compute()) == close(value_of(kind, updates))
    assert metric.update_count == 5


@for_all
def test_reset(kind, device):
    updates = steps(kind, device)
    metric = fed(MAKERS[kind](), updates[:3])
    metric.compute()
    metric.reset()
    with pytest.warns(rg.UndefinedMetricWarning) as caught:
        assert math.isnan(number(metric.compute()))
    assert caught[0].filename == __file__
    assert number(fed(metric, updates[2:]).compute()) == close(value_of(kind, updates[2:]))


def through_state_dict(metric, kind):
    parent, other, file = (
        torch.nn.Sequential(metric),
        torch.nn.Sequential(MAKERS[kind]()),
        io.BytesIO(),
    )
    assert parent.state_dict() == {}
    metric.persistent(True)
    torch.save(parent.state_dict(), file)
    fed(other[0], steps(kind)[:1])  # loading replaces what was there
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    return other[0]


@for_all
@pytest.mark.parametrize(
    "copy", [through_state_dict, lambda m, _: pickle.loads(pickle.dumps(m)), lambda m, _: m.clone()]
)
def test_resuming_in_mid_epoch(kind, copy, device):
    updates = steps(kind, device)
    original = fed(MAKERS[kind](), updates[:3])
    for metric in (copy(original, kind), original):
        assert number(fed(metric, updates[3:]).compute()) == close(value_of(kind, updates))


def test_a_checkpoint_of_format_1_opens():
    header = b'{"format":1,"metric":"GroupedAUC[gauc(weighting=uniform)]",'
    header += b'"rank":0,"ranks":1,"updates":1}'
    state = {
        "header": torch.tensor(list(header), dtype=torch.uint8),
        "scores": torch.tensor([0.1, 0.2, 0.4, 0.3, 0.2]),
        "labels": torch.tensor([0, 1, 0, 1, 0], dtype=torch.uint8),
        "keys": torch.tensor([[7], [7], [8], [8], [8]]),
    }
    (metric := rt.GroupedAUC()).load_state_dict(state)
    assert metric.compute() == 0.75
    with pytest.raises(rg.InputError, match=r"state is that of GroupedAUC.*not of AUC"):
        rt.AUC().load_state_dict(state)
    state["header"] = torch.tensor(list(header.replace(b":1,", b":2,", 1)), dtype=torch.uint8)
    with pytest.raises(rg.InputError, match="later rankgauge"):
        metric.load_state_dict(state)


@pytest.mark.parametrize("kind", [kind for kind in MAKERS if "smoothed" not in kind])
def test_merge_state(kind, device):
    updates = steps(kind, device)
    metric = fed(MAKERS[kind](), updates[:2])
    metric.merge_state(fed(MAKERS[kind](), updates[2:]))
    assert number(metric.compute()) == close(value_of(kind, updates))


@for_all
def test_no_graph_and_no_alias_is_kept(kind, device):
    metric, updates = MAKERS[kind](), steps(kind, device)
    buffers = [column.clone() for column in updates[0]]
    for arguments in updates:
        for buffer, column in zip(buffers, arguments, strict=True):
            buffer.copy_(column)
        metric.update(*buffers)
    for buffer in buffers:
        buffer.zero_()
    assert number(metric.compute()) == close(value_of(kind, updates))
    leaf = updates[0][0].clone().requires_grad_()
    alive = weakref.ref(leaf)
    metric(leaf * 1, *updates[0][1:])
    del leaf
    assert alive() is None


@for_all
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(kind, dtype, device):
    halves = [[preds.to(dtype), *others] for preds, *others in steps(kind, device)]
    metric = fed(MAKERS[kind](), halves[:3])
    torch.nn.Sequential(metric).to(torch.bfloat16).half()
    with torch.autocast(device, torch.bfloat16):
        value = number(fed(metric, halves[3:]).compute())
    assert value == close(value_of(kind, [[preds.float(), *others] for preds, *others in halves]))


@for_all
def test_inference_mode_may_come_and_go(kind, device):
    updates = steps(kind, device)
    with torch.inference_mode():
        metric = fed(MAKERS[kind](), updates[:3])
    assert number(fed(metric, updates[3:]).compute()) == close(value_of(kind, updates))


@for_all
@pytest.mark.parametrize("call", ["update", "forward"])
@pytest.mark.slow
def test_inside_torch_compile(kind, call, device):
    metric, updates, graphs = MAKERS[kind](), steps(kind, device), []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend)
    def step(preds, *others):
        (metric.update if call == "update" else metric)(preds * 1, *others)
        return metric.compute()

    torch.compiler.reset()
    values = [number(step(*arguments)) for arguments in updates]
    assert values[-1] == close(value_of(kind, updates))
    assert (metric.update_count, len(graphs)) == (5, 1)


def test_a_collection_keeps_lookalikes_apart():
    makers = {
        "uniform": rt.GroupedAUC,
        "clicks": lambda: rt.GroupedAUC(weighting="clicks"),
        "auc": rt.AUC,
        "fast": lambda: rt.TrainMetricWrapper(rt.DecayAUC(), 0.1, 2),
        "slow": lambda: rt.TrainMetricWrapper(rt.DecayAUC(), 0.9, 2),
        "theirs": torchmetrics.MeanSquaredError,
    }
    collection = torchmetrics.MetricCollection({name: make() for name, make in makers.items()})
    alone = {name: make() for name, make in makers.items()}
    for at, (preds, target, user) in enumerate(steps("Grouped")):
        (collection if at % 2 else collection.update)(preds, target, grouping_key=user)
        for metric in alone.values():
            metric.update(preds, target, *[user] * isinstance(metric, rt.GroupedAUC))
    values = collection.compute()
    assert values == {name: metric.compute() for name, metric in alone.items()}
    assert len({value.item() for value in values.values()}) == len(makers)


def test_lightning_logs_them(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import lightning

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)
                self.gauc, self.smoothed = rt.GroupedAUC(), MAKERS["smoothed DecayAUC"]()

            def training_step(self, batch):
                self.smoothed(*batch[:2])
                self.log("train_auc", self.smoothed, on_step=True, on_epoch=True)
                return self.layer(batch[0][:, None]).sum()

            def validation_step(self, batch):
                self.gauc.update(*batch)
                self.log("gauc", self.gauc)

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())

        updates = steps("Grouped")
        loader = torch.utils.data.DataLoader(updates, batch_size=None)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            max_epochs=2, accelerator="cpu", default_root_dir=tmp_path, **quiet
        )
        trainer.fit(model := Model(), loader, loader)
    logged, pooled = trainer.callback_metrics, [step[:2] for step in updates]
    assert logged["gauc"].item() == pytest.approx(value_of("GroupedAUC", updates))
    assert logged["train_auc_epoch"].item() == pytest.approx(value_of("smoothed DecayAUC", pooled))
    assert logged["train_auc_step"].item() == pytest.approx(value_of("DecayAUC", pooled[-1:]))
    assert model.gauc.update_count == 0


def test_batches_may_differ_in_type_and_weights(device):
    metric, large = rt.GroupedAUC(), 2**24
    metric.update(
        torch.tensor([large + 1], device=device), [True], torch.tensor([3], dtype=torch.int8)
    )
    metric.update(torch.tensor(float(large), device=device), torch.tensor(0.0), torch.tensor(3))
    metric.update(np.array([[large + 1.5]]), [0], [3], weight=[3])
    assert metric.compute().item() == 0.25


def test_string_and_composite_keys_and_tiny_batches(device):
    columns = columns_for("auc")
    names, metric = [f"用户 {id_}" for id_ in columns["grouping_key"]], rt.GroupedAUC()
    for at, batch in enumerate(batches(columns, list(range(1, 400)), device)):
        metric.update(batch["preds"], batch["target"], (names[at : at + 1], torch.tensor([at % 2])))
    expected = rg.uauc(columns["target"], columns["preds"], (names, np.arange(400) % 2))
    assert len(metric._tally.store.chunks) < 50
    assert metric.compute().item() == close(expected)


def test_a_row_is_stored_in_at_most_16_bytes(device):
    metric = fed(rt.GroupedAUC(), steps("Grouped", device) * 40)
    columns = [c for chunk in metric._tally.store.chunks for c in chunk.columns().values()]
    assert sum(column.untyped_storage().nbytes() for column in columns) <= 16 * 16_000
    assert len(pickle.dumps(metric)) < 14 * 16_000


def test_the_wrapper_smooths_window_by_window(device):
    right, wrong, one_class = ([0, 1], [1, 0], [1, 1])
    metric, values = rt.TrainMetricWrapper(rt.AUC(), 0.75, 2), []
    for target in [wrong, wrong, right, right, one_class, one_class, right, wrong]:
        metric.update(torch.tensor([0.1, 0.9], device=device), torch.tensor(target))
        values.append(metric.compute().item())
    assert values == [0, 0, 0, 0.25, 0.25, 0.25, 0.25, 0.75 * 0.25 + 0.25 * 0.5]


def test_the_wrapper_takes_any_metric():
    metric, values = rt.TrainMetricWrapper(torchmetrics.MeanMetric(), decay_step=2), []
    for value in (2.0, 4.0, 100.0, 0.0):
        metric.update(value, weight=1.0 if value else 9.0)
        values.append(metric.compute().item())
    assert values == [2, 3, 3, 6.5]


def test_running_is_refused():
    with pytest.raises(rg.InputError, match="Use TrainMetricWrapper"):
        fed(torchmetrics.wrappers.Running(rt.AUC(), 2), steps("AUC")).compute()


@pytest.mark.parametrize(
    "keys", [[2**63 + 1, 2**63 + 1, 2**63, 5], np.array([1, 1, 2, 3], "datetime64[D]")]
)
def test_other_kinds_of_key(keys):
    assert rt.GroupedAUC()([1, 2, 3, 0], [0, 1, 0, 1], keys) == 1


def test_whole_labels_are_narrowed_only_while_they_fit():
    metric = fed(rt.XAUC(), [([1.0, 2.0], [7, 8])])
    assert metric.metric_state["labels"].dtype == torch.int32
    assert fed(metric, [([3.0], [2**32])]).compute() == 1


def test_decay_auc_weighs_windows(device):
    metric, (first, second, third, *_) = rt.DecayAUC(), steps("AUC", device)
    metric.decay(0.8)
    for window in (first, second):
        metric.update(*window)
        metric.decay(0.8)
        metric.decay(0.8)  # an empty window changes nothing
    metric.update(*third)
    preds, target = (torch.cat(pair).cpu().numpy() for pair in zip(first, second, strict=True))
    expected = rg.auc(target, preds, sample_weight=np.repeat([0.8, 0.2], 80))
    assert metric.compute().item() == close(expected)


@pytest.mark.parametrize(
    ("name", "column", "bad", "message"),
    [
        ("auc", "preds", math.nan, "preds is NaN or null in 1 row, first at row 7.*weight 0"),
        ("gauc", "target", -1, "target must be 0 or 1 .* holds -1.* row 7"),
        ("gauc", "target", 256, "target must be 0 or 1 .* holds 256"),
        ("xauc", "target", math.inf, "target must be finite"),
        ("ndcg@3", "target", -2, "target must be >= 0"),
        ("ne", "preds", 1.5, "preds must be a probability.*set logits"),
        ("auc(thresholds=9)", "preds", -0.5, "Apply the sigmoid"),
        ("mse", "preds", math.inf, "preds must be finite"),
        ("accuracy(top_k=2)", "target", 3, "from 0 to 2"),
        ("multiclass_auc", "preds", math.nan, "preds is NaN"),
        ("gauc", "weight", -1, "weight must be finite and >= 0"),
        ("recall@3", "weight", 0.5, "weight must be 0 or 1"),
    ],
)
def test_bad_values(name, column, bad, message, device):
    columns = columns_for(name) | {"weight": np.ones(400)}
    columns[column][107] = bad
    first, second, third = batches(columns, [100, 200], device)
    metric = rt.SingleMetric(name)

    def epoch():
        for batch in (first, second, third):
            metric.update(**batch)
        return metric.compute()

    with pytest.raises(rg.InputError, match=message):
        epoch()
    metric.reset()
    with pytest.raises(rg.InputError, match=message):
        metric(**second)
    second["weight"][7] = 0
    assert 0 < epoch() < 2


def test_a_refused_batch_loses_nothing():
    updates = steps("Grouped")
    metric = fed(rt.GroupedAUC(), updates[:2])
    preds, target, user = updates[2]
    for arguments, message in [
        ((preds, target + 1, user), "target must be 0 or 1"),
        ((preds, target[1:], user), r"shape \(80,\), so target needs one value.*\(79,\)"),
        ((preds.view(40, 2), target[:40], user[:40]), "2 values in each row"),
        ((preds, target, user.float()), "large ids lose digits"),
        ((preds, target, 7), "grouping_key needs one value for each row"),
        ((preds, target, None), "needs grouping_key"),
        ((preds, target, (user, user)), "differs between batches"),
        ((preds, [None] * 80, user), "array of plain numbers"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            metric.update(*arguments)
    assert number(fed(metric, updates[2:]).compute()) == value_of("GroupedAUC", updates)
    assert metric.update_count == 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rt.AUC(1), "thresholds must be"),
        (lambda: rt.RecallAtK(0), "top_k must be"),
        (lambda: rt.XAUC(sample_ratio=2), "sample_ratio must be"),
        (lambda: rt.GroupedAUC(weighting="click"), "Did you mean 'clicks'"),
        (lambda: rt.NormalizedEntropy(0.7), "eta must be"),
        (lambda: rt.TrainMetricWrapper(rt.AUC(), 1.5), "from 0 to 1"),
        (lambda: rt.TrainMetricWrapper(rt.AUC(), 0.5, 0), "decay_step must be"),
        (lambda: rt.TrainMetricWrapper(rt.AUC), "takes one torchmetrics.Metric"),
        (lambda: rt.MetricSet([]), "at least one"),
        (lambda: rt.RecallAtK().update(torch.rand(4), torch.ones(4)), "a list in each row"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(rg.InputError, match=message):
        make()


@pytest.mark.slow
def test_an_array_function_inside_torch_compile():
    step = torch.compile(lambda labels, scores: rg.auc(labels, scores * 2), backend="eager")
    assert step(torch.tensor([0, 1, 0, 1]), torch.tensor([0.1, 0.4, 0.5, 0.8])) == 0.75
