"""Headline scores, their intervals, and the classes that are weak."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics

from ignite_cls import train
from ignite_cls.evaluation.cross_fitting import CrossFitting
from ignite_cls.evaluation.estimate import Outcomes
from ignite_cls.evaluation.intervals import with_interval
from ignite_cls.tasks.classification.headlines import ClassHeadlines
from ignite_cls.tasks.headlines import Ratio
from ignite_cls.tasks.targets import RateTarget
from tests.support.configs import merged

TWO_CLASSES = ClassHeadlines(2, None, None, RateTarget())


@given(st.lists(st.booleans(), min_size=1, max_size=200).map(np.array))
def test_without_groups_the_interval_is_clopper_and_pearsons(are_right):
    figure = with_interval(Ratio.share(are_right), np.arange(len(are_right)))
    expected = binomtest(int(are_right.sum()), len(are_right)).proportion_ci()
    assert (figure["low"], figure["high"]) == pytest.approx(expected, abs=1e-6)


def test_copies_of_the_same_pictures_do_not_narrow_it():
    alone = with_interval(Ratio.share(np.ones(9, bool)), np.arange(9))
    repeated = with_interval(Ratio.share(np.ones(54, bool)), np.arange(54) // 6)
    assert repeated == pytest.approx(alone | {"count": 54})


@pytest.mark.parametrize("groups, size, spread", [(10, 6, 3), (30, 4, 1), (8, 40, 2)])
def test_it_holds_the_true_rate_19_times_in_20_where_groups_are_alike_within(groups, size, spread):
    rng, ids = np.random.default_rng(0), np.arange(groups * size) // size
    truth = expit(rng.normal(1, spread, 200_000)).mean()
    trials = (rng.random(len(ids)) < expit(rng.normal(1, spread, groups))[ids] for _ in range(500))
    figures = [with_interval(Ratio.share(are_right), ids) for are_right in trials]
    assert 0.93 < np.mean([each["low"] <= truth <= each["high"] for each in figures]) < 0.999


@given(st.integers(0, 10**6))
def test_a_classifiers_headlines_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    logits, classes = rng.normal(size=(30, 2)), np.r_[0, 1, rng.random(28) < 0.3].astype(int)
    scores, predicted = TWO_CLASSES.scores(TWO_CLASSES.rows((logits, classes))), logits.argmax(axis=1)
    assert {name: scores[name].value for name in ("acc", "balanced_acc", "f1", "auroc")} == pytest.approx(
        {
            "acc": metrics.accuracy_score(classes, predicted),
            "balanced_acc": metrics.balanced_accuracy_score(classes, predicted),
            "f1": metrics.f1_score(classes, predicted, average="macro"),
            "auroc": metrics.roc_auc_score(classes, logits[:, 1] - logits[:, 0]),
        }
    )


def test_picking_the_best_of_many_guessing_models_does_not_raise_the_estimate():
    rng, classes, picked, estimated = np.random.default_rng(0), np.arange(40) % 2, [], []
    config = SimpleNamespace(metric=SimpleNamespace(main_indicator="acc", mode=None))
    task = SimpleNamespace(scoring=SimpleNamespace(headlines=lambda: TWO_CLASSES), config=config)
    for _ in range(20):
        scorer, accuracies = SimpleNamespace(outcomes={}), []
        fitting = CrossFitting(scorer, task)
        for logits in rng.normal(size=(20, 40, 2)):
            scorer.outcomes["eval"] = Outcomes(TWO_CLASSES.rows((logits, classes)), np.arange(40))
            fitting._note(None, SimpleNamespace(model="model", sets={"eval": {}}))
            accuracies.append(np.mean(logits.argmax(axis=1) == classes))
        picked.append(max(accuracies))
        estimated.append(TWO_CLASSES.scores(fitting.outcomes.rows)["acc"].value)
    assert np.mean(picked) > 0.62 and np.mean(estimated) == pytest.approx(0.5, abs=0.05)


def test_a_test_set_gives_the_estimate(cli, classifier, pictures):
    config = classifier | {"Eval": {"split": 0.25}, "Test": {"dataset": classifier["Eval"]["dataset"]}}
    said, summary = cli("train", config).text, train(config)
    figure = summary["estimate"]["acc"]
    assert (summary["estimated_on"], figure["value"], figure["count"]) == ("test", summary["test"]["acc"], 21)
    assert "acc {value:.4f}, 95% interval {low:.4f} to {high:.4f}, from 21 pictures".format(**figure) in said


def test_a_recognisers_estimate_is_of_its_scores(cli, recogniser_run, words):
    scores = cli("eval", recogniser_run, words / "val.txt", "--json").json
    for name in ("strict_acc", "cer"):
        figure = scores["estimate"][name]
        assert figure["value"] == pytest.approx(scores[name]) and figure["high"] - figure["low"] > 0.02


def test_a_resumed_run_gives_the_same_estimate(cli, paused):
    assert (
        train(paused)["estimate"] == train(merged(paused, Global={"output_dir": "twin"}) | {"Handlers": {}})["estimate"]
    )
