import gc
import pickle
from unittest import mock

import lightgbm
import numpy as np
import pytest
import sklearn
import xgboost
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, mean_absolute_error, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import rankgauge as rg
from rankgauge.engines.memory import fixed_rows
from rankgauge.metrics.registry import REGISTRY, parse_metric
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
    assert record["valid"]["prefer_higher_" + name.replace(" ", "")][-1] == pytest.approx(
        expected, abs=1e-6
    )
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
    for model, key in [
        (light, "gauc"),
        (pickle.loads(pickle.dumps(extreme)), "prefer_higher_gauc"),
    ]:
        (record,) = model.evals_result_.values()
        expected = rg.gauc(VY, model.predict_proba(VX)[:, 1], VUSERS)
        assert record[key][-1] == pytest.approx(expected, abs=1e-6)


LOWER_IS_BETTER = {"log_loss", "ne", "ece", "mae", "mse"}
NOT_FOR_TUNING = {"pcoc", "debiased_gauc", "unique_ratio"}
TUNED = [
    f"{name}@3" if name in ("recall", "precision", "hit_rate", "ndcg", "map") else name
    for name in REGISTRY
    if name not in NOT_FOR_TUNING
] + ["GAUC(weighting=clicks, min_rows=2)"]
SLOW = {"max_depth": 2, "learning_rate": 0.3, "n_jobs": 1}


def best_round(name, history):
    assert np.argmin(history) != np.argmax(history)
    return (np.argmin if name in LOWER_IS_BETTER else np.argmax)(history)


@pytest.mark.parametrize("name", TUNED)
@pytest.mark.parametrize("way", ["train", "estimator"])
def test_xgboost_stops_at_the_best_round(name, way):
    y, valid_y, params = Y, VY, SLOW | {"objective": "binary:logistic"}
    if parse_metric(name).needs.matrix == "always":
        y, valid_y = Y + (X[:, 1] > 1), VY + (VX[:, 1] > 1)
        params = SLOW | {"objective": "multi:softprob", "num_class": 3}
    callback = rg.xgboost_metric(name, np.arange(400) % 50)
    if way == "train":
        model = xgboost.train(
            params,
            xgboost.DMatrix(X, y),
            12,
            evals=[(xgboost.DMatrix(VX, valid_y), "valid")],
            custom_metric=callback,
            early_stopping_rounds=12,
            evals_result=(record := {}),
            verbose_eval=False,
        )
    else:
        model = xgboost.XGBClassifier(
            n_estimators=12, eval_metric=callback, early_stopping_rounds=12, **SLOW
        )
        record = model.fit(X, y, eval_set=[(VX, valid_y)], verbose=False).evals_result_
    (histories,) = record.values()
    _, history = histories.values()
    assert model.best_iteration == best_round(name, history)
    assert model.best_score >= 0


@pytest.mark.parametrize("names", [["mae", "auc"], ["auc", "mae"], ["auc", "mae", "mae"]], ids=str)
def test_xgboost_keeps_its_own_metrics_apart_and_stops_by_the_last(names):
    valid, record = xgboost.DMatrix(VX, VY), {}
    params = SLOW | {"objective": "binary:logistic", "eval_metric": ["auc", "mae"]}
    options = {"evals": [(valid, "valid")], "evals_result": record, "verbose_eval": False}
    options |= {"custom_metric": rg.xgboost_metric(names), "early_stopping_rounds": 20}
    model = xgboost.train(params, xgboost.DMatrix(X, Y), 20, **options)
    rounds = [model.predict(valid, iteration_range=(0, n + 1)) for n in range(20)]
    expected = {
        "auc": [roc_auc_score(VY, scores) for scores in rounds],
        "mae": [mean_absolute_error(VY, scores) for scores in rounds],
    }
    keys = {"auc": "auc", "mae": "mae", "prefer_higher_auc": "auc", "rankgauge_mae": "mae"}
    assert record["valid"] == {k: pytest.approx(expected[m], abs=1e-6) for k, m in keys.items()}
    assert model.best_iteration == best_round(names[-1], expected[names[-1]])


def test_xgboost_cv_stops_at_the_best_round():
    params, data = SLOW | {"objective": "binary:logistic"}, xgboost.DMatrix(X, Y)
    options = {"custom_metric": rg.xgboost_metric("pr_auc"), "as_pandas": False}
    whole, stopped = (
        xgboost.cv(params, data, 12, early_stopping_rounds=rounds, **options)[
            "test-prefer_higher_pr_auc-mean"
        ]
        for rounds in (None, 3)
    )
    assert stopped[-1] == max(whole[: len(stopped) + 3]) > whole[0]


def lightgbm_record(way, callbacks, params=QUIET, y=Y, valid_y=VY):
    record = {}
    options = {"callbacks": [lightgbm.record_evaluation(record)]}
    if way == "train":
        train, valid = lightgbm.Dataset(X, y), lightgbm.Dataset(VX, valid_y)
        scores = lightgbm.train(params, train, 3, [valid], feval=callbacks, **options).predict(VX)
    else:
        model = lightgbm.LGBMClassifier(n_estimators=3, **params)
        model.fit(X, y, eval_set=[(VX, valid_y)], eval_metric=callbacks, **options)
        scores = model.booster_.predict(VX)
    assert {len(history) for history in record["valid_0"].values()} == {3}
    return {key: history[-1] for key, history in record["valid_0"].items()}, scores


@pytest.mark.filterwarnings("ignore:.*(eval_set|feature names)")
@pytest.mark.parametrize("way", ["train", "estimator"])
def test_lightgbm_logs_each_value_under_a_key_of_its_own(way):
    pages = np.arange(400) % 7
    by_user, by_page = (
        rg.lightgbm_metric(["gauc", "auc"], VUSERS),
        rg.lightgbm_metric("gauc", pages),
    )
    found, scores = lightgbm_record(way, [by_user, by_page], QUIET | {"metric": "auc"})
    auc, of_pages = roc_auc_score(VY, scores), rg.gauc(VY, scores, pages)
    assert found == close(
        {"auc": auc, "rankgauge_auc": auc, "gauc": rg.gauc(VY, scores, VUSERS), "gauc_2": of_pages}
    )
    alone, _ = lightgbm_record(way, rg.lightgbm_metric("gauc", pages))
    assert alone == close({"gauc": of_pages})


def test_lightgbm_keys_with_several_classes_and_with_queries():
    callbacks = [rg.lightgbm_metric("multiclass_gauc", ids) for ids in (VUSERS, VUSERS % 2)]
    params = QUIET | {"objective": "multiclass", "num_class": 3}
    found, _ = lightgbm_record("train", callbacks, params, Y + (X[:, 1] > 1), VY + (VX[:, 1] > 1))
    assert list(found) == ["multiclass_gauc", "multiclass_gauc_2"]
    params = QUIET | {"objective": "lambdarank", "metric": ["ndcg", "map"], "eval_at": 3}
    train, valid = (
        lightgbm.Dataset(X, Y, group=[10] * 60),
        lightgbm.Dataset(VX, VY, group=[10] * 40),
    )
    model = lightgbm.train(params, train, 2, [valid], feval=rg.lightgbm_metric(["ndcg@3", "map@3"]))
    keys = ["ndcg@3", "map@3", "rankgauge_ndcg@3", "rankgauge_map@3"]
    assert list(model.best_score["valid_0"]) == keys


def train_lightgbm(callback, sets):
    valid = [lightgbm.Dataset(*rows) for rows in sets]
    lightgbm.train(QUIET, lightgbm.Dataset(X, Y), 1, valid, feval=callback)


def train_xgboost(callback, sets):
    evals = [(xgboost.DMatrix(*rows), f"set{at}") for at, rows in enumerate(sets)]
    xgboost.train({}, xgboost.DMatrix(X, Y), 1, evals=evals, custom_metric=callback)


def fit_lightgbm(callback, sets):
    model = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, early_stopping_round=1)
    return model.fit(X, Y, eval_set=sets, eval_metric=callback)


def fit_xgboost(callback, sets):
    model = xgboost.XGBClassifier(n_estimators=3, eval_metric=callback, early_stopping_rounds=1)
    return model.fit(X, Y, eval_set=sets, verbose=False)


def metric_for(run):
    return rg.lightgbm_metric if "lightgbm" in run.__name__ else rg.xgboost_metric


@pytest.mark.filterwarnings("ignore:.*(eval_set|feature names)")
@pytest.mark.parametrize("run", [train_lightgbm, train_xgboost, fit_lightgbm, fit_xgboost])
def test_one_id_column_serves_one_set(run):
    sets = [(VX, VY), (X[:400], VY)]
    with pytest.raises(rg.InputError, match="Two evaluation sets have 400 rows"):
        run(metric_for(run)("gauc", VUSERS), sets)
    run(metric_for(run)("auc"), sets)


@pytest.mark.parametrize("run", [train_lightgbm, train_xgboost])
def test_one_id_column_is_refused_for_a_second_run_on_another_set(run):
    run(callback := metric_for(run)("gauc", VUSERS), [(VX, VY)])
    with pytest.raises(rg.InputError, match="make a callback for each"):
        run(callback, [(X[:400], VY)])


def test_one_id_column_is_refused_for_folds():
    labels, rows = np.arange(600) % 2, np.arange(600)
    folds = [(rows[300:], rows[:300]), (rows[:300], rows[300:])]
    with pytest.raises(rg.InputError, match="Two evaluation sets have 300 rows"):
        lightgbm.cv(
            QUIET,
            lightgbm.Dataset(X, labels),
            1,
            folds,
            feval=rg.lightgbm_metric("gauc", USERS[:300]),
        )
    callback = rg.xgboost_metric("gauc", USERS[:300])
    with pytest.raises(rg.InputError, match="Two evaluation sets have 300 rows"):
        xgboost.cv({}, xgboost.DMatrix(X, labels), 1, folds=folds, custom_metric=callback)


@pytest.mark.filterwarnings("ignore:.*(eval_set|feature names)")
@pytest.mark.parametrize("run", [fit_lightgbm, fit_xgboost])
def test_estimators_share_a_callback_as_in_a_search(run, request):
    gc.disable()  # the first fit's set must go without the collector's help
    request.addfinalizer(gc.enable)
    callback = metric_for(run)("gauc", VUSERS)
    first, second = (run(callback, [(VX, VY)]) for _ in range(2))
    assert first.evals_result_ == second.evals_result_


def test_a_copied_callback_does_not_fall_back_on_queries():
    valid = xgboost.DMatrix(VX, VY, qid=np.arange(400) // 10)
    copy = pickle.loads(pickle.dumps(rg.xgboost_metric("gauc", {valid: VUSERS})))
    with pytest.raises(rg.InputError, match="not among the keys"):
        copy(VX[:, 0], valid)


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
    weights = VWEIGHTS if weighted else None
    assert found == rg.gauc(VY, model.decision_function(VX), VUSERS, sample_weight=weights)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("several", [True, False])
def test_the_scorer_weighs_only_if_asked_without_routing(weighted, several):
    scorer, weights, rows = rg.scorer("auc", weighted=weighted), USERS + 1.0, np.arange(600)
    search = GridSearchCV(
        LogisticRegression(),
        {},
        scoring={"score": scorer} if several else scorer,
        cv=[(rows[:300], rows[300:])],
        refit=False,
    ).fit(X, Y, sample_weight=weights)
    model = LogisticRegression().fit(X[:300], Y[:300], sample_weight=weights[:300])
    test = model, X[300:], Y[300:]
    expected = close(
        get_scorer("roc_auc")(*test, sample_weight=weights[300:] if weighted else None)
    )
    assert search.cv_results_["mean_test_score"][0] == expected
    assert scorer(*test, sample_weight=weights[300:]) == expected


@pytest.mark.parametrize(
    "classes", [[0, 1], [-1, 1], [1, 2], ["buy", "skip"], [False, True]], ids=str
)
@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("auc", "roc_auc"),
        ("accuracy", "accuracy"),
        ("accuracy(threshold=0.5)", "accuracy"),
        ("log_loss", "neg_log_loss"),
        ("mse", "neg_brier_score"),
        ("pr_auc", "average_precision"),
    ],
)
def test_the_scorer_takes_any_two_classes(classes, name, theirs):
    model = make_pipeline(StandardScaler(), LogisticRegression())
    expected = get_scorer(theirs)(model.fit(X, Y), VX, VY, sample_weight=VWEIGHTS)
    model.fit(X, np.take(classes, Y))
    assert rg.scorer(name)(model, VX, np.take(classes, VY), sample_weight=VWEIGHTS) == close(
        expected
    )


@pytest.mark.parametrize("classes", [[1, 2, 3], [0, 1, 5], ["a", "b", "c"]], ids=str)
def test_the_scorer_with_classes_that_some_rows_lack(classes):
    y, valid_y = (np.take(classes, c + (x[:, 1] > 0.5)) for x, c in [(X, Y), (VX, VY)])
    model, kept = LogisticRegression().fit(X, y), valid_y != classes[2]
    for name, theirs in [
        ("multiclass_auc", "roc_auc_ovr"),
        ("accuracy(top_k=2)", "top_k_accuracy"),
    ]:
        assert rg.scorer(name)(model, VX, valid_y) == close(get_scorer(theirs)(model, VX, valid_y))
    for name in ("accuracy", "accuracy(top_k=1)"):
        found = rg.scorer(name)(model, VX[kept], valid_y[kept])
        assert found == close(model.score(VX[kept], valid_y[kept]))
    model.fit(VX[kept], valid_y[kept])
    assert rg.scorer("accuracy")(model, X, y) == close(model.score(X, y))
    with pytest.raises(rg.InputError, match=f"y holds {classes[2]!r}|holds {classes[2]}"):
        rg.scorer("auc")(model, X, y)


@pytest.mark.parametrize(
    "model", [LinearSVC(), DecisionTreeClassifier(max_depth=7, random_state=0)]
)
def test_the_scorers_accuracy_is_that_of_the_predicted_classes(model):
    assert rg.scorer("accuracy")(model.fit(X, Y), VX, VY) == close(model.score(VX, VY))


def test_the_scorer_judges_a_click_model_against_grades():
    model, grades = LogisticRegression().fit(X, Y), VY * (1 + VWEIGHTS)
    assert rg.scorer("xauc")(model, VX, grades) == rg.xauc(grades, model.decision_function(VX))


def test_the_scorer_in_a_search():
    search = GridSearchCV(
        Ridge(), {"alpha": [0.1, 1]}, scoring=rg.scorer("gauc"), error_score="raise"
    )
    with pytest.raises(rg.InputError, match="enable_metadata_routing"):
        search.fit(X, Y)
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X, Y, groups=USERS).best_score_ > 0.7


def test_metrics_that_cannot_steer_tuning_are_refused():
    for name, message in [("pcoc", "best at 1"), ("debiased_gauc", "other columns")]:
        with pytest.raises(rg.InputError, match=message):
            rg.scorer(name)
