import pytest
import timm
import torch
from timm.optim import param_groups_layer_decay

from ignite_cls import UserError
from ignite_cls.config.section import Section
from ignite_cls.optim.factory import build_optimizer
from tests.support.configs import merged, with_mishap
from tests.support.runs import weights


def settings_of(model, **options):
    optimizer = build_optimizer(Section.of({"name": "AdamW", "lr": 1.0, **options}), model)
    group_of = {parameter: group for group in optimizer.param_groups for parameter in group["params"]}
    return {name: (group_of[each]["lr"], group_of[each]["weight_decay"]) for name, each in model.named_parameters()}


@pytest.fixture(scope="module")
def vit():
    return timm.create_model("vit_tiny_patch16_224", depth=4, img_size=32, num_classes=3)


def test_layer_decay_equals_timms(vit):
    theirs = {p: group["lr_scale"] for group in param_groups_layer_decay(vit, layer_decay=0.5) for p in group["params"]}
    ours = settings_of(vit, layer_decay=0.5)
    assert {name: ours[name][0] for name in ours} == {name: theirs[p] for name, p in vit.named_parameters()}


def test_the_first_matching_pattern_sets_rate_and_decay(vit):
    rules = [{"match": "blocks.[01]", "lr_scale": 0.1, "weight_decay": 0.3}, {"match": ["blocks", "head"], "lr": 2}]
    found = settings_of(vit, groups=rules, weight_decay=0.05, filter_bias_and_bn=True)
    assert found["blocks.1.mlp.fc1.weight"] == (0.1, 0.3) and found["blocks.1.mlp.fc1.bias"] == (0.1, 0)
    assert found["blocks.2.mlp.fc1.weight"] == found["head.weight"] == (2, 0.05)
    assert found["patch_embed.proj.weight"] == (1, 0.05)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"match": "encoder", "lr": 1}, "names no trainable part"),
        ({"match": "head", "lr": 0}, "freeze"),
        ({"match": "head", "rate": 1}, "unknown key"),
    ],
)
def test_a_rule_that_cannot_act_is_refused(vit, rule, message):
    with pytest.raises(UserError, match=message):
        settings_of(vit, groups=[rule])


def test_a_new_rate_on_resume_keeps_the_groups_in_proportion(cli, classifier):
    optimizer = {"groups": [{"match": "features", "lr_scale": 0.5}]}
    config = with_mishap(merged(classifier, Optimizer=optimizer, LRScheduler={"name": "ConstLR"}), 8, "SIGTERM")
    cli("train", config, status=143)
    cli("train", config, "-o", "Optimizer.lr=0.002")
    assert [group["lr"] for group in torch.load("run/latest.pth")["optimizer"]["param_groups"]] == [0.002, 0.001]


@pytest.mark.parametrize("name", ["lion", "adabelief", "sgd", "lamb"])
def test_timms_optimizers_by_name(cli, classifier, name):
    cli("train", merged(classifier, Optimizer={"name": f"timm:{name}", "weight_decay": 0.01}))
    group = torch.load("run/latest.pth")["optimizer"]["param_groups"][0]
    theirs = timm.optim.create_optimizer_v2([torch.zeros(1, requires_grad=True)], name, 0.01, 0.01)
    settings = {key: value for key, value in theirs.defaults.items() if key not in ("lr", "foreach")}
    assert {key: group[key] for key in settings} == settings
    assert weights("run")["head.weight"].isfinite().all()


def test_a_misspelt_timm_optimizer(cli, classifier):
    assert "Did you mean 'lion'" in cli("train", merged(classifier, Optimizer={"name": "timm:lionn"}), status=2).err
