"""Ignite's habits in our metrics, against scikit-learn."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from ignite.engine import Engine
from sklearn import metrics as sk

from ignite_cls import handlers as ours

AVERAGES = ["macro", "micro", "weighted", None]
BY_DECISION = [(ours.Precision, sk.precision_score), (ours.Recall, sk.recall_score), (ours.F1, sk.f1_score)]
BY_RANK = [(ours.AUROC, sk.roc_auc_score), (ours.AveragePrecision, sk.average_precision_score)]
seeded = settings(max_examples=12)


def value_of(metric, predictions, targets):
    evaluator = Engine(lambda engine, batch: batch)
    metric.attach(evaluator, "value")
    batches = zip(torch.as_tensor(predictions).split(7), torch.as_tensor(targets).split(7), strict=True)
    return evaluator.run(list(batches)).metrics["value"]


def drawn(seed, columns):
    """Logits with ties, and targets in which each class or label is there."""
    rng = np.random.default_rng(seed)
    flags = np.vstack([np.eye(columns), rng.random((36, columns)) < 0.3]).astype(int)
    classes = np.r_[np.arange(columns), rng.integers(columns, size=36)]
    return torch.tensor(rng.normal(size=flags.shape).round(1)), flags, classes


@seeded
@given(st.integers(0, 999), st.integers(2, 5), st.sampled_from(AVERAGES))
def test_multi_label_scores(seed, columns, average):
    logits, flags, _ = drawn(seed, columns)
    forms = {"logits": logits, "probabilities": logits.sigmoid(), "decisions": logits > 0}
    for inputs, predictions in forms.items():
        for metric, reference in BY_DECISION + BY_RANK * (inputs != "decisions"):
            value = value_of(metric(average=average, is_multilabel=True, inputs=inputs), predictions, flags)
            given_to_it = logits if (metric, reference) in BY_RANK else logits > 0
            assert value == pytest.approx(reference(flags, given_to_it, average=average))


@seeded
@given(st.integers(0, 999), st.integers(3, 5), st.sampled_from(AVERAGES))
def test_single_label_averages(seed, columns, average):
    logits, _, classes = drawn(seed, columns)
    logits += torch.tensor(np.random.default_rng(seed).random(logits.shape)) / 100
    forms = {"logits": logits, "probabilities": logits.softmax(1), "decisions": logits.argmax(1)}
    for inputs, predictions in forms.items():
        for metric, reference in BY_DECISION:
            expected = reference(classes, logits.argmax(1), average=average, zero_division=0)
            assert value_of(metric(average=average, inputs=inputs), predictions, classes) == pytest.approx(expected)
        if inputs != "decisions":
            expected = sk.roc_auc_score(classes, logits.softmax(1), average=average, multi_class="ovr")
            assert value_of(ours.AUROC(average=average, inputs=inputs), predictions, classes) == pytest.approx(expected)


def test_one_probability_a_sample(caplog):
    logits, flags, _ = drawn(0, 2)
    probabilities, classes = logits[:, 0].sigmoid(), flags[:, 0]
    probabilities[:2] = torch.tensor([0.0, 1.0])
    told = value_of(ours.F1(inputs="probabilities"), probabilities, classes)
    assert told == pytest.approx(sk.f1_score(classes, probabilities > 0.5, average="macro"))
    precision = value_of(ours.AveragePrecision(inputs="probabilities"), probabilities, classes)
    assert precision == pytest.approx(sk.average_precision_score(classes, probabilities))
    value_of(ours.F1(), logits[:, 0], classes)
    assert not caplog.text
    value_of(ours.F1(), probabilities, classes)
    assert "inputs='probabilities'" in caplog.text
    with pytest.raises(ValueError, match="between 0 and 1"):
        value_of(ours.F1(inputs="probabilities"), logits[:, 0], classes)


def test_metrics_compose_by_arithmetic():
    logits, _, classes = drawn(1, 3)
    precision, recall = ours.Precision(average=False, device="cpu"), ours.Recall(average=False)
    assert isinstance(value_of(ours.Precision(average=False), logits, classes), torch.Tensor)
    f1 = value_of((precision * recall * 2 / (precision + recall + 1e-20)).mean(), logits, classes)
    assert f1 == pytest.approx(sk.f1_score(classes, logits.argmax(1), average="macro"))


def test_a_label_that_no_sample_has_counts_as_in_scikit_learn():
    logits, flags, _ = drawn(2, 3)
    flags[:, 0], flags[:, 1] = 0, 1
    with pytest.warns(UserWarning):
        expected = sk.average_precision_score(flags, logits)
    assert value_of(ours.AveragePrecision(is_multilabel=True), logits, flags) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"average": "samples"}, {"inputs": "decisions"}])
def test_what_cannot_be_honoured_is_refused(options):
    with pytest.raises(ValueError, match="must be"):
        ours.AUROC(**options)
