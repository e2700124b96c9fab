"""Real processes. Each runs all scenarios once, and the tests read what every rank found."""

import math
import os
import pickle
import sys
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.nn.parallel import DistributedDataParallel

import rankgauge as rg
import rankgauge.torch as rt
from rankgauge.columns import convert
from rankgauge.engines.tensor.ranks import Ranks
from tests.oracles import close
from tests.tensor_logs import VARIANTS, batches, columns_for, in_memory
from tests.torch.test_checkpoints import model_with, restore
from tests.torch.test_lifecycle import MAKERS, fed, number, steps, value_of

pytestmark = pytest.mark.slow

SCENARIOS = {}
UNSMOOTHED = [kind for kind in MAKERS if "smoothed" not in kind]
# The rank of each of five batches, modulo the number of ranks. Users are in all batches.
DEALS = {"uneven": [0, 1, 2, 0, 0], "an empty rank": [1, 1, 1, 2, 1]}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def owner(deal, at, size):
    return 1 if (deal, size) == ("an empty rank", 2) else DEALS[deal][at] % size


def error_of(call):
    try:
        call()
    except rg.InputError as error:
        return str(error)
    return None


@scenario
def by_name(rank, size, device):
    found = {}
    for name in VARIANTS:
        for deal, weighted in zip(DEALS, (False, True), strict=True):
            metric = rt.SingleMetric(name).to(device)
            for at, batch in enumerate(
                batches(columns_for(name, 400, weighted), [3, 90, 200, 310], device)
            ):
                if owner(deal, at, size) == rank:
                    metric.update(**batch)
            found[name, weighted] = metric.compute().item()
    return found


@scenario
def classes(rank, size, device):
    """One rank goes on between two computes, which a cached value would turn into a deadlock."""
    found = {}
    for kind in UNSMOOTHED:
        for deal in DEALS:
            metric, updates = MAKERS[kind]().to(device), steps(kind, device)
            own = [step for at, step in enumerate(updates[:4]) if owner(deal, at, size) == rank]
            with mock.patch.object(dist, "all_gather_object", side_effect=AssertionError):
                for arguments in own:
                    metric(*arguments)
            with torch.inference_mode():
                first, again = number(metric.compute()), number(metric.compute())
            found[kind, deal] = (
                first,
                again,
                number(fed(metric, updates[4:] * (rank == 0)).compute()),
            )
    return found


@scenario
def padding_and_types(rank, size, device):
    """Only the last rank has weights, float64 scores and int32 ids."""
    columns, metric = columns_for("auc"), rt.MetricSet(["auc", "gauc", "xauc", "recall@3"])
    preds, target, user = (torch.tensor(c[rank::size], device=device) for c in columns.values())
    user = user >> 50
    if rank == size - 1:
        metric.update(preds.double(), target, user.int())
        metric.update(preds[:9] * math.nan, target[:9] - 5, user[:9], weight=torch.zeros(9))
    else:
        metric.update(preds, target, user)
    return {name: value.item() for name, value in metric.compute().items()}


@scenario
def rows_held(rank, size, device):
    held, exchange = [], Ranks.exchange

    def counting(*arguments):
        held.append(len(rows := exchange(*arguments)))
        return rows

    torch.manual_seed(rank)
    preds, user = torch.rand(6_000) + rank, size * torch.randint(2_000, (6_000,))
    metric = rt.MetricSet(["gauc", "auc"])
    metric.update(preds.to(device), torch.rand(6_000) < 0.3, user)
    with mock.patch.object(Ranks, "exchange", counting):
        metric.compute()
    return held


@scenario
def sub_group(rank, size, device):
    members = [size - 2, size - 1]
    group = dist.new_group(members)
    if rank not in members:
        return None
    own = steps("Grouped", device)[members.index(rank) :: 2]
    alone = fed(rt.GroupedAUC(sync_on_compute=False), own)
    return number(fed(rt.GroupedAUC(process_group=group), own).compute()), number(alone.compute())


@scenario
def bad_input(rank, size, device):
    found, is_bad = {}, rank == size - 1
    for kind in MAKERS:
        (preds, *others), metric = steps(kind, device)[0], MAKERS[kind]()
        for call in (metric.update, metric, metric.update):
            call(preds * (math.nan if is_bad else 1), *others)
        found[kind] = error_of(metric.compute)
    preds, target, user = steps("Grouped", device)[0]
    for name, arguments in {
        "shape": (preds, target[1:], user),
        "keys": (preds, target, (user, user)),
    }.items():
        metric = fed(rt.GroupedAUC(), [arguments if is_bad else (preds, target, user)])
        found[name] = error_of(metric.compute)
    metric = rt.MetricSet("gauc(weighting=custom)")
    metric.update(preds, target, user, group_weight=1 + is_bad * (user == user[0]))
    found["group weight"] = error_of(metric.compute)
    return found


@scenario
def checkpoints(rank, size, device):
    saved = fed(rt.GroupedAUC(), steps("Grouped", device)[rank::size])
    saved.persistent(True)
    own, first_rank = rt.GroupedAUC(), rt.GroupedAUC()
    own.load_state_dict(saved.state_dict())
    first_rank.load_state_dict(Ranks().gather(saved.state_dict)[0])
    return number(own.compute()), error_of(first_rank.compute)


@scenario
def distributed_checkpoints(rank, size, device):
    """The last rank has no batch when it saves. Paths are in the ranks' common folder."""
    found = {}
    for kind in MAKERS:
        updates = steps(kind, device)
        metrics = (
            fed(MAKERS[kind](), updates[:4][rank :: size - 1] * (rank < size - 1)),
            MAKERS[kind](),
        )
        saved, fresh = (DistributedDataParallel(model_with(m).to(device)) for m in metrics)
        dcp.save({"model": get_model_state_dict(saved)}, checkpoint_id=kind)
        restore(fresh, kind)
        found[kind] = [number(fed(m, updates[4:] * (rank == 0)).compute()) for m in metrics]
    return found


@scenario
def more_ranks(rank, size, device):
    if rank == 0:
        saved = model_with(fed(rt.AUC(), steps("AUC", device)))
        dcp.save({"model": saved.state_dict()}, checkpoint_id="one rank", no_dist=True)
    dist.barrier()
    planner = dcp.DefaultLoadPlanner(allow_partial_load=True)
    restore(model_with(metric := rt.AUC()), "one rank", planner=planner)
    return number(metric.compute())


class _OnPretendGPUs(torch.overrides.TorchFunctionMode):
    """Keeps every tensor on the CPU, and notes the GPUs that were asked for."""

    def __init__(self):
        super().__init__()
        self.asked, self.current = set(), 0

    def _on_cpu(self, value):
        if not isinstance(value, torch.device) or value.type != "cuda":
            return value
        self.asked.add(value.index)
        return torch.device("cpu")

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = {name: self._on_cpu(value) for name, value in (keywords or {}).items()}
        return function(*map(self._on_cpu, arguments), **keywords)

    @contextmanager
    def device(self, index):
        before, self.current = self.current, index
        yield
        self.current = before


@scenario
def pretend_nccl(rank, size, device):
    """gloo stands in for NCCL. No rank has called set_device, so each one's current GPU is 0."""
    found, gpus, gather = {}, _OnPretendGPUs(), dist.all_gather_object

    def on_the_current_gpu(*arguments):
        gpus.asked.add(gpus.current)
        gather(*arguments)

    for kind in MAKERS if device == "cpu" else ():
        metric = fed(MAKERS[kind](), steps(kind)[rank::size])
        expected = number(metric.compute())
        getattr(metric, "metric", metric)._device = torch.device("cuda", rank + 1)
        with (
            mock.patch.multiple(
                dist, get_backend_config=lambda _: "cuda:nccl", all_gather_object=on_the_current_gpu
            ),
            mock.patch.multiple(
                torch.cuda, device=gpus.device, current_device=lambda: gpus.current
            ),
            gpus,
        ):
            found[kind] = number(metric.compute()) == expected
    return found, gpus.asked


@scenario
def smoothed(rank, size, device):
    own = steps("AUC", device)[rank : rank + 2] * (rank < 2)
    with mock.patch.object(dist, "all_gather_object", side_effect=AssertionError):
        fed(rt.TrainMetricWrapper(1 - rt.AUC(), decay_step=1), own)
    return [number(fed(MAKERS[k](), own).compute()) for k in ("smoothed sums", "smoothed DecayAUC")]


def run_rank(rank, size, way, folder):
    if sys.platform == "linux":
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    os.chdir(folder)
    torch.set_num_threads(1)
    if way == "device code on the CPU":
        convert.DEVICE_TYPES.add("cpu")
    if way == "nccl":
        torch.cuda.set_device(rank)
    backend, device = (
        ("nccl", "cuda")
        if way == "nccl"
        else ("gloo" if size == 3 or torch.cuda.is_available() else None, "cpu")
    )
    store, patience = f"file://{folder}/store", timedelta(seconds=120)
    dist.init_process_group(backend, store, patience, size, rank)
    found = {name: run(rank, size, device) for name, run in SCENARIOS.items()}
    (folder / str(rank)).write_bytes(pickle.dumps(found))
    dist.barrier()
    dist.destroy_process_group()


@pytest.fixture(
    scope="module",
    params=[(2, "host"), (3, "host"), (3, "device code on the CPU"), (2, "nccl")],
    ids=str,
)
def ranks(request, tmp_path_factory):
    """By scenario, what each rank found."""
    (size, way), folder = request.param, tmp_path_factory.mktemp("ranks")
    if way == "nccl" and torch.cuda.device_count() < size:
        pytest.skip("it takes two GPUs")
    torch.multiprocessing.spawn(run_rank, (size, way, folder), size)
    found = [pickle.loads((folder / str(rank)).read_bytes()) for rank in range(size)]
    return {name: [of_rank[name] for of_rank in found] for name in SCENARIOS} | {"folder": folder}


def agreed(by_rank):
    assert all(found == by_rank[0] for found in by_rank)
    return by_rank[0]


def test_every_rank_gets_the_single_process_value(ranks):
    expected = {
        (n, w): in_memory(n, columns_for(n, 400, w)) for n in VARIANTS for w in (False, True)
    }
    assert agreed(ranks["by_name"]) == close(expected)


def test_classes_compute_again_and_again(ranks):
    for (kind, _), found in agreed(ranks["classes"]).items():
        so_far, whole = value_of(kind, steps(kind)[:4]), value_of(kind, steps(kind))
        assert found == close((so_far, so_far, whole))


def test_padding_and_mixed_types(ranks):
    found = agreed(ranks["padding_and_types"])
    assert found == close({name: in_memory(name, columns_for("auc")) for name in found})


def test_no_rank_holds_everything(ranks):
    assert np.array(ranks["rows_held"]) == pytest.approx(
        np.full((len(ranks["rows_held"]), 2), 6_000), rel=0.1
    )


def test_a_sub_group_and_no_group(ranks):
    updates = steps("Grouped")
    for member, found in enumerate(ranks["sub_group"][-2:]):
        assert found == close(
            [value_of("GroupedAUC", own) for own in (updates, updates[member::2])]
        )


def test_bad_input_on_one_rank_raises_on_all(ranks):
    found, last = agreed(ranks["bad_input"]), len(ranks["bad_input"]) - 1
    for kind in MAKERS:
        assert found[kind].startswith(f"On rank {last}: ")
        assert "update 1: preds is NaN" in found[kind]
    assert "target needs one value for each row" in found["shape"]
    assert "grouping_key differs between batches" in found["keys"]
    assert "group weight differs" in found["group weight"]


def test_each_rank_resumes_from_its_own_state(ranks):
    value, error = agreed(ranks["checkpoints"])
    assert value == close(value_of("GroupedAUC", steps("Grouped")))
    assert "saved by rank 0" in error


def test_distributed_checkpoint_keeps_every_ranks_state(ranks):
    for kind, (uninterrupted, resumed) in agreed(ranks["distributed_checkpoints"]).items():
        assert resumed == close(uninterrupted)
        assert kind not in UNSMOOTHED or resumed == close(value_of(kind, steps(kind)))


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_fewer_ranks_must_merge_a_distributed_checkpoint(ranks, tmp_path):
    model, folder = model_with(metric := rt.GroupedAUC()), ranks["folder"] / "GroupedAUC"
    restore(model, folder)
    assert "saved by rank 0 of" in error_of(metric.compute)
    metric.reset()
    dcp_to_torch_save(folder, tmp_path / "all.pt")
    state = torch.load(tmp_path / "all.pt")["model"]
    metric.merge_state({key.removeprefix("metric."): value for key, value in state.items()})
    assert number(metric.compute()) == close(value_of("GroupedAUC", steps("Grouped")[:4]))


def test_new_ranks_start_empty(ranks):
    assert agreed(ranks["more_ranks"]) == close(value_of("AUC", steps("AUC")))


@pytest.mark.parametrize(("bound", "gpu"), [(torch.device("cuda", 2), 2), (None, 5)])
def test_nccl_with_a_metric_on_the_host(bound, gpu):
    with (
        mock.patch.object(dist, "get_backend_config", return_value="cuda:nccl"),
        mock.patch.object(torch.cuda, "current_device", return_value=5),
    ):
        ranks = Ranks(mock.Mock(bound_device_id=bound))
        assert ranks._gpu() == gpu


def test_nccl_sends_through_the_metrics_gpu(ranks):
    for rank, (found, gpus) in enumerate(ranks["pretend_nccl"]):
        if not found:
            pytest.skip("these ranks use real GPUs")
        assert found == dict.fromkeys(MAKERS, True)
        assert gpus == {rank + 1}


def test_smoothed_metrics(ranks):
    mean, of_histograms = agreed(ranks["smoothed"])
    windows = [steps("AUC")[rank : rank + 2] for rank in range(2)]
    assert mean == close(np.mean([value_of("NormalizedEntropy", window) for window in windows]))
    assert of_histograms == close(value_of("DecayAUC", windows[0] + windows[1]))
