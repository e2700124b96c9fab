"""The torch classes beside torchmetrics' own, in batches of 8,192 rows."""

import statistics
from functools import partial

import rankgauge as rg
from benchmarks.cases import M, log
from benchmarks.measure import Row, check_equal, seconds, typical_seconds

_BATCH_ROWS = 8_192


def _batches(rows, groups, device="cpu"):
    import torch

    columns = log(rows, groups)(shrink=1)
    # RetrievalAUROC needs memory in proportion to the largest id.
    users = torch.tensor(columns["g"]).unique(return_inverse=True)[1]
    tensors = (torch.tensor(columns["s"]), torch.tensor(columns["y"]).long(), users)
    return list(zip(*(t.to(device).split(_BATCH_ROWS) for t in tensors), strict=True))


def _epoch(make, batches):
    metric = make().to(batches[0][0].device)
    for batch in batches:
        metric.update(*batch)
    return metric.compute().item()


def run_epoch(name, device="cpu"):
    from torchmetrics.retrieval import RetrievalAUROC

    from rankgauge.torch import GroupedAUC

    batches = _batches(M, 20_000, device)
    ours = partial(_epoch, GroupedAUC, batches)
    theirs = partial(_epoch, partial(RetrievalAUROC, empty_target_action="skip"), batches)
    check_equal(name, ours(), {"RetrievalAUROC": theirs()}, 1e-5)
    return Row(name, typical_seconds(ours), "RetrievalAUROC", typical_seconds(theirs), 100)


def run_decay_update(name):
    from torchmetrics.classification import BinaryAUROC

    from rankgauge.torch import DecayAUC

    batches, times = _batches(M, 20_000), []
    metrics = [DecayAUC(), BinaryAUROC(thresholds=200)]
    for metric in metrics:
        calls = (partial(metric.update, preds, target) for preds, target, _ in batches)
        times.append(statistics.median(map(seconds, calls)))
    check_equal(name, metrics[0].compute(), {"BinaryAUROC": metrics[1].compute()}, 1e-3)
    return Row(name, times[0], "BinaryAUROC(thresholds=200)", times[1], 20)


def run_late_call(name, method):
    """Medians of the calls from the 10th to the 109th, and of the last hundred of 10,000."""
    from rankgauge.torch import GroupedAUC

    batches, call = _batches(M, 20_000)[:100], getattr(GroupedAUC(), method)
    times = [seconds(partial(call, *batches[at % 100])) for at in range(10_000)]
    early, late = statistics.median(times[9:109]), statistics.median(times[-100:])
    return Row(name, late, f"our 10th {method}", early, 0.8)


def run_boosting_round(name):
    columns = log(10 * M, 200_000)(shrink=1)
    labels, scores, users = columns["y"], columns["s"].astype(float), columns["g"]
    ours = partial(rg.lightgbm_metric("gauc", users), labels, scores)
    afresh = partial(rg.gauc, labels, scores, users)
    check_equal(name, ours()[0][1], {"gauc": afresh()})
    return Row(name, typical_seconds(ours), "our gauc", typical_seconds(afresh), 1)


def run_large_on_gpu(name):
    import torch

    columns = log(100 * M, M)(shrink=1)
    ours = partial(rg.gauc, *(torch.tensor(columns[key], device="cuda") for key in "ysg"))
    check_equal(name, ours(), {"the CPU": rg.gauc(*(columns[key] for key in "ysg"))})
    return Row(name, typical_seconds(ours), "a limit of 100 ms", 0.1, 1)
