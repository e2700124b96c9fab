import pickle
from unittest import mock

import lightgbm
import numpy as np
import pytest
import sklearn
import xgboost
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.tree import DecisionTreeClassifier

import rankgauge as rg
from rankgauge.engines import fixed_rows
from tests.oracles import close

QUIET = {"objective": "binary", "verbose": -1, "num_threads": 1, "metric": "None"}


def make(rows, seed):
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, 3))
    click = (features[:, 0] + random.normal(size=rows) > 0.8).astype(int)
    return features, click, random.integers(20, size=rows), random.integers(3, size=rows)


(X, Y, USERS, _), (VX, VY, VUSERS, VWEIGHTS) = make(600, 0), make(400, 1)


@pytest.mark.usefixtures("parts")
def test_lightgbm_groups_each_set_once():
    train, valid, record = lightgbm.Dataset(X, Y), lightgbm.Dataset(VX, VY, weight=VWEIGHTS), {}
    callback = rg.lightgbm_metric(["gauc", "log_loss", "auc"], VUSERS, USERS)
    with mock.patch.object(fixed_rows, "arrange", wraps=fixed_rows.arrange) as arrange:
        options = {"feval": callback, "callbacks": [lightgbm.record_evaluation(record)]}
        model = lightgbm.train(QUIET, train, 5, [train, valid], ["train", "valid"], **options)
    assert arrange.call_count == 2
    assert record["train"]["gauc"][-1] == close(rg.gauc(Y, model.predict(X), USERS))
    for rounds in (1, 5):
        scores = model.predict(VX, num_iteration=rounds)
        expected = (
            rg.gauc(VY, scores, VUSERS, sample_weight=VWEIGHTS),
            rg.log_loss(VY, scores, sample_weight=VWEIGHTS),
        )
        assert [record["valid"][m][rounds - 1] for m in ("gauc", "log_loss")] == close(expected)
    assert [higher for *_, higher in callback(scores, valid)] == [True, False, True]


def test_queries_are_the_default_groups():
    query, scores = np.arange(400) // 10, VX[:, 0]
    expected = close(rg.ndcg_at_k(VY, scores, query, k=3))
    dataset = lightgbm.Dataset(VX, VY, group=[10] * 40, params=QUIET).construct()
    assert rg.lightgbm_metric("ndcg@3")(scores, dataset)[0][1] == expected
    assert rg.xgboost_metric("ndcg@3")(scores, xgboost.DMatrix(VX, VY, qid=query))[0][1] == expected
    weighted = xgboost.DMatrix(VX, VY, qid=query, weight=np.arange(40))
    assert rg.xgboost_metric("gauc")(scores, weighted)[0][1] == close(
        rg.gauc(VY, scores, query, sample_weight=query)
    )


def test_xgboost_with_sets_of_one_length():
    train, valid, record = xgboost.DMatrix(X[:400], Y[:400]), xgboost.DMatrix(VX, VY), {}
    name = "gauc(weighting=clicks, min_rows=3)"

    def fit(callback):
        evals, options = (
            [(train, "train"), (valid, "valid")],
            {"verbose_eval": False, "evals_result": record},
        )
        return xgboost.train(
            {"objective": "binary:logistic"},
            train,
            3,
            evals=evals,
            custom_metric=callback,
            **options,
        )

    model = fit(rg.xgboost_metric(name, {train: USERS[:400], valid: VUSERS}))
    expected = rg.gauc(VY, model.predict(valid), VUSERS, weighting="clicks")
    assert record["valid"][name.replace(" ", "")][-1] == pytest.approx(expected, abs=1e-6)
    for groups in ([VUSERS], [VUSERS, USERS[:400]]):
        with pytest.raises(rg.InputError, match="Pass a dict"):
            fit(rg.xgboost_metric(name, *groups))
    with pytest.raises(rg.InputError, match="400 rows, and no groups of that length"):
        fit(rg.xgboost_metric(name, USERS))


@pytest.mark.filterwarnings("ignore:.*(eval_set|feature names)")
def test_the_boosters_estimators():
    light = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1)
    light.fit(X, Y, eval_set=[(VX, VY)], eval_metric=rg.lightgbm_metric("gauc", VUSERS))
    extreme = xgboost.XGBClassifier(n_estimators=3, eval_metric=rg.xgboost_metric("gauc", VUSERS))
    extreme.fit(X, Y, eval_set=[(VX, VY)], verbose=False)
    for model in (light, pickle.loads(pickle.dumps(extreme))):
        (record,) = model.evals_result_.values()
        expected = rg.gauc(VY, model.predict_proba(VX)[:, 1], VUSERS)
        assert record["gauc"][-1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "name", "by_hand"),
    [
        (LogisticRegression(), "gauc", lambda m, x, y, g: rg.gauc(y, m.decision_function(x), g)),
        (
            DecisionTreeClassifier(max_depth=2),
            "mrr",
            lambda m, x, y, g: rg.mrr(y, m.predict_proba(x)[:, 1], g),
        ),
        (
            LogisticRegression(),
            "ne",
            lambda m, x, y, _: -rg.normalized_entropy(y, m.predict_proba(x)[:, 1]),
        ),
        (Ridge(), "gxauc", lambda m, x, y, g: rg.gxauc(y, m.predict(x), g)),
    ],
)
def test_the_scorer_gets_each_folds_groups(model, name, by_hand):
    options = {
        "cv": GroupKFold(3),
        "return_estimator": True,
        "return_indices": True,
        "error_score": "raise",
    }
    scorer = pickle.loads(pickle.dumps(rg.scorer(name)))
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, Y, scoring=scorer, params={"groups": USERS}, **options)
    folds = zip(found["estimator"], found["indices"]["test"], strict=True)
    assert found["test_score"] == close([by_hand(m, X[at], Y[at], USERS[at]) for m, at in folds])


@pytest.mark.parametrize("weighted", [True, False])
def test_the_scorer_takes_routed_weights(weighted):
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().fit(X, Y)
        scorer = rg.scorer("gauc", weighted=weighted)
        asked = scorer.get_metadata_routing().consumes("score", ["groups", "sample_weight"])
        found = scorer(model, VX, VY, groups=VUSERS, sample_weight=VWEIGHTS)
    assert asked == {"groups", *["sample_weight"] * weighted}
    assert found == rg.gauc(VY, model.decision_function(VX), VUSERS, sample_weight=VWEIGHTS)


def test_the_scorer_in_a_search():
    search = GridSearchCV(
        LogisticRegression(), {"C": [0.1, 1]}, scoring=rg.scorer("gauc"), error_score="raise"
    )
    with pytest.raises(rg.InputError, match="enable_metadata_routing"):
        search.fit(X, Y)
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X, Y, groups=USERS).best_score_ > 0.7


def test_metrics_that_cannot_steer_tuning_are_refused():
    for name, message in [("pcoc", "best at 1"), ("debiased_gauc", "other columns")]:
        with pytest.raises(rg.InputError, match=message):
            rg.scorer(name)
