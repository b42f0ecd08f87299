import pytest

from ignite_cls.config.loading import load_config
from ignite_cls.errors import UserError
from ignite_cls.support.findings import Findings
from ignite_cls.tasks.catalogue import task_for


@pytest.mark.parametrize("recipe, kind", [("digits", "classification"), ("openrec", "recognition")])
def test_a_task_is_inferred_or_named(recipe, kind):
    for overrides in ([], [f"Global.task={kind}"]):
        assert task_for(load_config(recipe, overrides), Findings()).kind == kind


@pytest.mark.parametrize(
    "recipe, override, message",
    [
        ("digits", "Global.task=recognition", "needs an 'Encoder'"),
        ("openrec", "Global.task=classification", "needs a 'name'"),
        ("digits", "Global.task=clasification", "Did you mean 'classification'"),
        ("digits", "Global.task=pathlib.Path", "must be a subclass"),
        ("digits", "Architecture=null", "'name' for a classifier.*'Encoder' for a recogniser"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(recipe, override, message):
    with pytest.raises(UserError, match=message):
        task_for(load_config(recipe, [override]), Findings())


def test_naming_the_task_does_not_stop_a_resume(cli, paused):
    assert "Resuming" in cli("train", paused, "-o", "Global.task=classification").out
