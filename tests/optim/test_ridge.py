import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as Reference
from sklearn.model_selection import LeaveOneGroupOut

from ignite_cls.optim.blending import Blend
from ignite_cls.optim.distillation import distil_head
from ignite_cls.optim.ridge import Labels, Ridge, fit_head


def problem(count, width, groups, seed=0, signal=0.0, classes=None):
    rng = np.random.default_rng(seed)
    classes = np.arange(count) % 3 if classes is None else classes
    features = rng.normal(size=(count, width)) + signal * rng.normal(size=(3, width))[classes]
    ids = np.arange(count) if groups is None else rng.permutation(count) % groups
    return torch.tensor(features / width**0.5).float(), Labels(torch.eye(3)[classes], ids)


@given(st.sampled_from([3, 60]), st.sampled_from([2, 7, None]), st.sampled_from([0.03, 3.0]), st.integers(0, 9))
def test_out_of_fold_outputs_are_those_of_fitting_without_each_group(width, groups, penalty, seed):
    features, labels = problem(24, width, groups, seed)
    found = Ridge.of_features(labels, features - features.mean(0)).out_of_fold(penalty)
    x, y = features.numpy(), labels.targets.numpy()
    for kept, left in LeaveOneGroupOut().split(x, groups=labels.groups):
        expected = Reference(penalty).fit(x[kept], y[kept]).predict(x[left]) - y[kept].mean(0)
        np.testing.assert_allclose(found[left], expected, atol=2e-3)


def test_noise_scores_as_chance_and_with_no_confidence():
    features, labels = problem(300, 900, None)
    solution = fit_head([[features]], labels)[2]
    assert labels.score(solution.logits) == pytest.approx(1 / 3, abs=0.08)
    assert solution.logits.softmax(1).max(1).values.mean() < 0.42


@pytest.mark.parametrize("width", [20, 400])
def test_the_head_is_as_right_and_as_sure_on_new_samples_as_out_of_fold(width):
    features, labels = problem(3300, width, None, signal=1.2 / width**0.4)
    known = labels.keeping(np.arange(300))
    weight, bias, solution = fit_head([[features[:300, :5] * 100, features[:300, 5:]]], known)
    logits = torch.cat([features[300:, :5] * 100, features[300:, 5:]], 1) @ weight.T + bias
    accuracy = labels.keeping(np.arange(300, 3300)).score(logits)
    assert 0.5 < accuracy == pytest.approx(known.score(solution.logits), abs=0.07)
    assert float(logits.softmax(1).max(1).values.mean()) == pytest.approx(accuracy, abs=0.07)


def test_a_rare_class_is_found_when_classes_count_the_same():
    features, plain = problem(420, 10, None, signal=0.5, classes=np.repeat([0, 1, 2], [200, 200, 20]))
    balanced = Labels(plain.targets, plain.groups, are_balanced=True)
    recalls = [(fit_head([[features]], x)[2].logits[400:].argmax(1) == 2).float().mean() for x in (plain, balanced)]
    assert recalls[1] > max(0.5, recalls[0] + 0.2)


def test_a_blend_leans_on_the_model_that_knows_and_its_head_gives_its_logits():
    features, labels = problem(300, 10, None, signal=0.6)
    weight, bias, solution = fit_head([[features]], labels)
    noise = torch.randn(300, 3, generator=torch.Generator().manual_seed(0))
    blend = Blend.of(labels, solution.logits, noise)
    assert blend.weights == pytest.approx((1, 0), abs=0.2)
    wider, new_bias = blend.head(weight, bias)
    expected = blend.logits(features @ weight.T + bias, noise)
    torch.testing.assert_close(torch.cat([features, noise], 1) @ wider.T + new_bias, expected, atol=1e-4, rtol=0)


def test_a_student_gains_from_its_teacher_and_is_scored_honestly():
    (student, labels), teacher = problem(3000, 60, None, signal=0.2), problem(3000, 6, None, seed=1, signal=3)[0]
    known, new = labels.keeping(np.arange(60)), labels.keeping(np.arange(1000, 3000))
    alone = fit_head([[student[:60]]], known)
    taught = distil_head([[student[:1000]]], [[teacher[:1000]]], known, np.arange(60) % 5)
    before, after = (new.score(student[1000:] @ weight.T + bias) for weight, bias, _ in (alone, taught))
    assert after > before + 0.05 and known.score(taught[2].logits) == pytest.approx(after, abs=0.12)
