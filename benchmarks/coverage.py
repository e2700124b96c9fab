"""How often intervals hold the truth, and how often equally good models are called different.

Logs are drawn user by user from a large simulated population, whose own values are the truth. The
population holds each user twice, the second time with the two models swapped, so they are exactly
equally good. `make coverage` prints the tables of docs/uncertainty.md.
"""

import os
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context

import numpy as np

import rankgauge as rg

DESIGNS = ("even", "Pareto", "4 queries each")
LOGS_BY_USERS = {100: 4_000, 1_000: 2_000, 10_000: 1_000}
_POPULATION = 100_000
# Without a cap, the one largest user would decide the truth of metrics that weigh by pairs.
_MOST_ROWS = 1_000
FEW_POSITIVES, _FEW_USERS = (6, 12, 30, 100), 200
RARE = {"click": {"label": "click", "metrics": ["pcoc", "ne", "gpnr", "auc", "gauc", "log_loss"]}}

CLICK_METRICS = [
    *("gauc", "uauc", "gauc(weighting=clicks)", "gauc(weighting=pairs)", "auc", "accuracy"),
    *("ndcg@5", "recall@5", "recall@15", "precision@5", "hit_rate@5", "map@5", "mrr"),
    *("log_loss", "ne", "pcoc"),
]
OBJECTIVES = {
    "click": {"label": "click", "metrics": CLICK_METRICS, "share": 0.6},
    "buy": {"label": "buy", "metrics": "gauc", "after": "click", "share": 0.4},
    "seen": {"label": "seen_click", "metrics": "debiased_gauc"},
    "watch": {"label": "watch", "metrics": ["gxauc", "gpnr", "mae", "mse"]},
    "stars": {"label": "stars", "metrics": ["multiclass_gauc", "multiclass_auc(average=weighted)"]},
}


@dataclass(frozen=True)
class Population:
    starts: np.ndarray
    columns: dict

    def draw(self, users, random):
        chosen = random.integers(len(self.starts) - 1, size=users)
        sizes = np.diff(self.starts)[chosen]
        rows = np.arange(sizes.sum()) + np.repeat(
            self.starts[chosen] - sizes.cumsum() + sizes, sizes
        )
        log = {name: column[rows] for name, column in self.columns.items()}
        return log | {"user": np.repeat(np.arange(users), sizes)}


@cache
def population(design, users=_POPULATION):
    """Users differ in how much they click, and in how well each model suits them."""
    random = np.random.default_rng(DESIGNS.index(design))
    if design == "Pareto":
        sizes = np.minimum(7 * (1 + random.pareto(1.5, users)), _MOST_ROWS).astype(int)
    else:
        sizes = np.full(users, 20 if design == "even" else 40)
    user = np.repeat(np.arange(users), sizes)
    rows = len(user)
    keenness, appeal = 0.7 * random.standard_normal(users)[user] - 1, random.standard_normal(rows)

    def happens(logits):
        return random.random(rows) < 1 / (1 + np.exp(-logits))

    click, examined = happens(keenness + appeal), 1 / np.sqrt(1 + np.arange(rows) % 5)
    columns = {
        "query": np.arange(rows) // 10 % 4 * (design == "4 queries each"),
        "click": click,
        "buy": click & happens(appeal - 0.5),
        "seen_click": click & (random.random(rows) < examined),
        "examined": examined,
        "watch": np.exp(0.5 * (appeal + random.standard_normal(rows))) / 4,
        "stars": click + happens(appeal).astype(int),
    }
    first, second = (
        random.uniform(0, 1.5, users)[user] * appeal + keenness + 0.7 * random.standard_normal(rows)
        for _ in range(2)
    )
    columns = {name: np.tile(column, 2) for name, column in columns.items()}
    for model, logits in {"a": np.append(first, second), "b": np.append(second, first)}.items():
        columns[model] = 1 / (1 + np.exp(-logits))
        columns[f"{model}_classes"] = np.stack([-logits, -np.abs(logits + 1), logits], axis=1)
    columns["user"] = np.append(user, user + users)
    return Population(np.append(0, np.tile(sizes, 2).cumsum()), columns)


@cache
def rare_population(rate, users=2 * _POPULATION):
    """Users of 10 rows that seldom hold a click. Both models predict twice the true rate."""
    random = np.random.default_rng(3)
    user = np.repeat(np.arange(users), 10)
    appeal = random.standard_normal(len(user)) + random.standard_normal(users)[user]
    chance = np.exp(appeal) * (rate / np.exp(appeal).mean())
    first, second = (
        np.minimum(2 * chance * random.lognormal(-0.125, 0.5, len(user)), 0.9) for _ in range(2)
    )
    columns = {
        "click": np.tile(random.random(len(user)) < chance, 2),
        "query": np.zeros(2 * len(user), int),
        "a": np.append(first, second),
        "b": np.append(second, first),
        "user": np.append(user, user + users),
    }
    return Population(np.arange(0, 2 * len(user) + 1, 10), columns)


def evaluate(log, objectives):
    models = {m: {o: f"{m}_classes" if o == "stars" else m for o in objectives} for m in "ab"}
    debiases = "seen" in objectives
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rg.UndefinedMetricWarning)
        report = rg.evaluate(
            log,
            group=["user", "query"],
            objectives=objectives,
            models=models,
            propensity="examined" if debiases else None,
            per_group=False,
            diagnosis=False,
        ).to_dict()
    results = [result for result in report["results"] if result["model"] == "b"]
    return {
        (result["objective"], result["metric"]): result | comparison
        for result, comparison in zip(results, report["comparisons"], strict=True)
    }


def rates(people, users, logs, objectives=OBJECTIVES):
    """By objective and metric: the shares of logs with an interval, covered, and significant."""
    truths, random = evaluate(people.columns, objectives), np.random.default_rng(users)
    covered, significant = defaultdict(list), defaultdict(list)
    for _ in range(logs):
        for key, found in evaluate(people.draw(users, random), objectives).items():
            if found["ci_low"] is not None and found["p_value"] is not None:
                covered[key].append(found["ci_low"] <= truths[key]["value"] <= found["ci_high"])
                significant[key].append(found["p_value"] < 0.05)
    return {
        key: (len(covered[key]) / logs, np.mean(covered[key] or 0), np.mean(significant[key] or 0))
        for key in truths
    }


def _column(case):
    design, users = case
    return rates(population(design), users, LOGS_BY_USERS[users])


def _rare_column(positives):
    return rates(rare_population(positives / (10 * _FEW_USERS)), _FEW_USERS, 4_000, RARE)


def _print_table(titles, columns):
    print(f"| metric | {' | '.join(titles)} |")
    print("|---|" + "--:|" * len(titles))
    for objective, metric in columns[0]:
        cells = [
            f"{100 * covered:.1f} / {100 * significant:.1f}"
            + (f" ({100 * given:.0f}%)" if given < 0.99 else "")
            if given
            else "always 1"
            for given, covered, significant in (column[objective, metric] for column in columns)
        ]
        variant = {"buy": ", funnel stage", "combined": ", combined"}.get(objective, "")
        print(f"| `{metric}`{variant} | {' | '.join(cells)} |")
    print(flush=True)


def main():
    cases = [(design, users) for design in DESIGNS for users in LOGS_BY_USERS]
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(os.process_cpu_count(), get_context("spawn")) as pool:
        titles = [f"{design}, {users:,}" for design, users in cases]
        _print_table(titles, list(pool.map(_column, cases)))
        titles = [f"{count} positives" for count in FEW_POSITIVES]
        _print_table(titles, list(pool.map(_rare_column, FEW_POSITIVES)))


if __name__ == "__main__":
    main()
