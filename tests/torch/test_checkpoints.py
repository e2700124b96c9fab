"""Checkpoints of the first release, and torch.distributed.checkpoint in one process."""

import gzip
import io
import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
from sklearn.metrics import roc_auc_score
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

import rankgauge as rg
import rankgauge.torch as rt
from tests.fixtures.release.checkpoints import write as release
from tests.oracles import close
from tests.torch.test_lifecycle import MAKERS, fed, for_all, number, steps, value_of

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


@pytest.fixture
def stored():
    return torch.load(io.BytesIO(gzip.decompress(release.PATH.read_bytes())), weights_only=True)


def loaded(metric, state):
    torch.nn.ModuleDict({"metric": metric}).load_state_dict(state)
    return metric


@pytest.mark.parametrize("kind", release.METRICS)
@pytest.mark.parametrize("persistent", [False, True])
def test_the_releases_checkpoints_resume(kind, persistent, stored):
    (state, so_far, in_the_end), metric = stored["metrics"][kind], release.METRICS[kind][0]()
    metric.persistent(persistent)
    assert release.value_after(loaded(metric, state), kind, []) == close(so_far)
    assert metric.update_count == release.SAVED_AFTER
    rest = stored["batches"][release.SAVED_AFTER :]
    assert release.value_after(metric, kind, rest) == close(in_the_end)


def test_the_releases_rows_give_scikit_learns_value(stored):
    saved = stored["batches"][: release.SAVED_AFTER]
    click, preds, weight = (torch.cat([b[c] for b in saved]) for c in ("click", "preds", "weight"))
    metric = loaded(rt.AUC(), stored["metrics"]["weighted rows"][0])
    expected = roc_auc_score(click, preds, sample_weight=weight.double())
    assert metric.compute().item() == close(expected)


def test_the_releases_checkpoints_without_a_value(stored):
    with pytest.warns(rg.UndefinedMetricWarning):
        assert loaded(rt.AUC(), stored["empty"]).compute().isnan()
    with pytest.raises(rg.InputError, match="In update 1: preds is NaN"):
        loaded(rt.AUC(), stored["fault"]).compute()


def test_the_releases_distributed_checkpoint_opens_once_converted(stored, tmp_path):
    state, so_far, _ = stored["metrics"]["rows"]
    dcp.save(state, checkpoint_id=tmp_path)
    dcp_to_torch_save(tmp_path, tmp_path / "plain.pt")
    assert loaded(rt.AUC(), torch.load(tmp_path / "plain.pt")).compute().item() == close(so_far)


def model_with(metric):
    metric.persistent(True)
    return torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), "metric": metric})


WAYS = {
    "state_dict": (torch.nn.Module.state_dict, torch.nn.Module.load_state_dict),
    "get_model_state_dict": (get_model_state_dict, set_model_state_dict),
}


def restore(model, folder, way="get_model_state_dict", **options):
    get, set_ = WAYS[way]
    dcp.load(state := {"model": get(model)}, checkpoint_id=folder, **options)
    set_(model, state["model"])


@for_all
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("saved_after", [0, 3])
def test_distributed_checkpoint_resumes(kind, way, saved_after, tmp_path):
    updates = steps(kind)
    saved = model_with(fed(MAKERS[kind](), updates[:saved_after]))
    dcp.save({"model": WAYS[way][0](saved)}, checkpoint_id=tmp_path)
    for metric in (MAKERS[kind](), fed(MAKERS[kind](), updates[:1])):
        restore(model_with(metric), tmp_path, way)
        assert metric.update_count == saved_after
        value = number(fed(metric, updates[saved_after:]).compute())
        assert value == close(value_of(kind, updates))


def test_a_background_save_keeps_the_state_of_its_moment(tmp_path):
    updates = steps("DecayAUC")
    model = model_with(fed(rt.DecayAUC(), updates[:2]))
    saving = dcp.async_save({"model": model.state_dict()}, checkpoint_id=tmp_path, no_dist=True)
    fed(model["metric"], updates[2:])
    saving.result()
    restore(model, tmp_path)
    assert number(model["metric"].compute()) == close(value_of("DecayAUC", updates[:2]))


@for_all
def test_a_persistent_metric_is_copied_and_switched_off(kind):
    updates = steps(kind)
    original = model_with(fed(MAKERS[kind](), updates[:2]))["metric"]
    for copy in (original.clone(), pickle.loads(pickle.dumps(original))):
        (fresh := MAKERS[kind]()).load_state_dict(fed(copy, updates[2:]).state_dict())
        assert number(fresh.compute()) == close(value_of(kind, updates))
    original.load_state_dict({})  # such as weights that were saved without metrics
    original.persistent(False)
    assert original.state_dict() == {}


def test_states_are_merged_and_loaded_in_either_form():
    updates, merged, plain = steps("AUC"), rt.AUC(), rt.AUC()
    merged.merge_state(model_with(fed(rt.AUC(), updates[:2]))["metric"].state_dict())
    merged.merge_state(fed(rt.AUC(), updates[2:]).metric_state)
    plain.load_state_dict(merged.metric_state)
    assert number(plain.compute()) == close(value_of("AUC", updates))
