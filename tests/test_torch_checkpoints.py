"""Checkpoints of the first release, and torch.distributed.checkpoint in one process."""

import gzip
import io

import pytest
import torch
from sklearn.metrics import roc_auc_score

import rankgauge as rg
import rankgauge.torch as rt
from tests.fixtures.release.checkpoints import write as release
from tests.oracles import close


@pytest.fixture(scope="module")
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
