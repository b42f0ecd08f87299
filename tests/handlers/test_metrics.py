import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Engine
from scipy.optimize import brentq
from sklearn import metrics as sk

from ignite_cls import handlers
from ignite_cls.handlers.metrics.detection_scores import ThresholdSweep
from ignite_cls.tasks.classification.scores import ClassificationScores, ScoreOptions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")


@st.composite
def problems(draw, classes=None):
    """Logits with tied rows and tied columns, classes that are absent, and values near 100."""
    count, size = classes or draw(st.integers(2, 8)), draw(st.integers(1, 40))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = rng.normal(draw(st.sampled_from([0, 100, -100])), draw(st.sampled_from([1, 5, 60])), (size, count))
    if draw(st.booleans()):
        rows[:, -1] = rows[:, 0]
    logits = rows[rng.integers(draw(st.integers(1, size)), size=size)].astype(np.float32)
    present = draw(st.lists(st.integers(0, count - 1), min_size=1, unique=True))
    return logits, rng.choice(present, size), draw(st.sampled_from([1, 3, 64]))


def measured(metric, logits, targets, batch_size):
    engine = Engine(lambda engine, batch: batch)
    metric.attach(engine, "value")
    batches = list(
        zip(torch.from_numpy(logits).split(batch_size), torch.from_numpy(targets).split(batch_size), strict=True)
    )
    return engine.run(batches).metrics["value"]


def reference_auroc(logits, targets):
    wide, areas = torch.from_numpy(logits).double(), []
    for label in set(targets) if len(set(targets)) > 1 else ():
        others = torch.cat([wide[:, :label], wide[:, label + 1 :]], dim=1)
        # A class that shares the top with one other has log-odds within rounding of 0, so write those out exactly.
        top = others.max(dim=1).values
        rest = (others - top[:, None]).exp().sort(dim=1).values[:, :-1].sum(dim=1)
        areas.append(sk.roc_auc_score(targets == label, (wide[:, label] - top) - rest.log1p()))
    return np.mean(areas) if areas else math.nan


def expected(logits, targets):
    predicted, labels = logits.argmax(1), np.arange(logits.shape[1])
    macro = {"average": "macro", "zero_division": 0}
    return {
        "acc": sk.accuracy_score(targets, predicted),
        "precision": sk.precision_score(targets, predicted, **macro),
        "recall": sk.recall_score(targets, predicted, **macro),
        "f1": sk.f1_score(targets, predicted, **macro),
        "balanced_acc": sk.balanced_accuracy_score(targets, predicted),
        "top5": sk.top_k_accuracy_score(targets, logits, k=5, labels=labels) if len(labels) > 5 else 1.0,
        "auroc": reference_auroc(logits, targets),
    }


@given(problems())
def test_each_metric_equals_scikit_learns(problem):
    logits, targets, _ = problem
    ours = {"precision": handlers.Precision, "recall": handlers.Recall, "f1": handlers.F1, "auroc": handlers.AUROC}
    ours |= {"balanced_acc": handlers.BalancedAccuracy, "top5": handlers.TopKAccuracy}
    reference, labels = expected(logits, targets), np.arange(logits.shape[1])
    for name, kind in ours.items():
        assert measured(kind(), *problem) == pytest.approx(reference[name], abs=1e-9, nan_ok=True), name
    matrix = sk.confusion_matrix(targets, logits.argmax(1), labels=labels)
    assert measured(handlers.ConfusionMatrix(), *problem).tolist() == matrix.tolist()
    by_class = sk.recall_score(targets, logits.argmax(1), labels=labels, average=None, zero_division=0)
    assert measured(handlers.Recall(average=None), *problem) == pytest.approx(by_class, abs=1e-9)


@given(problems())
def test_the_tasks_scores_equal_scikit_learns(problem):
    logits, targets, _ = problem
    scores = measured(ClassificationScores(list("abcdefgh"), ScoreOptions(), None, False), *problem)
    loss = torch.nn.functional.cross_entropy(torch.from_numpy(logits).double(), torch.from_numpy(targets)).item()
    reference = expected(logits, targets) | {"loss": loss, "num_samples": len(targets)}
    assert scores == pytest.approx(reference, abs=1e-9, nan_ok=True)


@given(problems(classes=2), st.integers(0, 1))
def test_detection_metrics_equal_scikit_learns(problem, positive):
    logits, targets, _ = problem
    precision, eer = (
        measured(kind(positive), *problem) for kind in (handlers.AveragePrecision, handlers.EqualErrorRate)
    )
    if len(set(targets)) == 1:
        assert math.isnan(precision) and math.isnan(eer)
        return
    scores, truth = logits[:, positive].astype(float) - logits[:, 1 - positive], targets == positive
    assert precision == pytest.approx(sk.average_precision_score(truth, scores), abs=1e-9)
    false_alarms, hits, _ = sk.roc_curve(truth, scores, drop_intermediate=False)

    def along(curve, position):
        return np.interp(position, np.arange(len(curve)), curve)

    crossing = brentq(lambda p: along(false_alarms, p) - (1 - along(hits, p)), 0, len(hits) - 1)
    assert eer == pytest.approx(along(false_alarms, crossing), abs=1e-9)

    sweep = ThresholdSweep(scores, truth)
    best_f1 = max(sk.f1_score(truth, scores >= cut) for cut in set(scores))
    assert sk.f1_score(truth, scores >= sweep.threshold()) == pytest.approx(best_f1)
    accepted = scores >= sweep.threshold(target_fpr=0.2)
    assert accepted[~truth].mean() <= 0.2
    assert accepted[truth].mean() == pytest.approx(hits[false_alarms <= 0.2].max())


def test_auroc_does_not_saturate():
    logits = np.array([[2000, 0, 0], [3000, 0, 0], [0, 10, 0], [0, 0, 10]], np.float32)
    assert measured(handlers.AUROC(average=None), logits, np.array([1, 0, 1, 2]), 1)[0] == 1


def test_auroc_matches_scikit_learn_across_blocks_of_classes():
    rng = np.random.default_rng(0)
    logits, targets = rng.normal(size=(30_000, 40)).astype(np.float32), rng.integers(40, size=30_000)
    reference = sk.roc_auc_score(targets, torch.from_numpy(logits).double().softmax(1), multi_class="ovr")
    assert measured(handlers.AUROC(), logits, targets, 4096) == pytest.approx(reference, abs=1e-9)


def test_undefined_metrics_say_why(caplog):
    assert math.isnan(handlers.AUROC().compute())
    assert math.isnan(measured(handlers.AUROC(), np.full((2, 3), np.nan, np.float32), np.array([0, 1]), 2))
    assert "no samples" in caplog.text and "finite logits" in caplog.text


def test_bfloat16_and_a_single_logit():
    metric = handlers.AUROC()
    metric.update((torch.tensor([[-1.0], [3.0], [2.0]], dtype=torch.bfloat16), torch.tensor([0, 1, 0])))
    assert metric.compute() == 1
