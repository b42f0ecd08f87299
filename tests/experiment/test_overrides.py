"""A setting is applied or refused, never ignored."""

import pytest

from ignite_cls import train
from tests.support.configs import folder_config, merged
from tests.support.toy_jobs import write_class_folders


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    root = tmp_path_factory.mktemp("detector")
    data = write_class_folders(root / "data", {"a": 12, "b": 12})
    metric = {"positive_class": "a", "target_fpr": 0.1}
    train(merged(folder_config(data, data), Global={"output_dir": str(root / "run")}, Metric=metric))
    return root / "run"


@pytest.mark.parametrize("command", [["eval"], ["export", "--out", "m.onnx"], ["predict", "x.png"]], ids=lambda c: c[0])
@pytest.mark.parametrize("override", ["Metric.target_fpr=0.5", "Metric.positive_class=b"])
def test_another_threshold_cannot_be_had_by_an_override(cli, detector, command, override):
    assert "ignite-cls calibrate" in cli(command[0], detector, *command[1:], "-o", override, status=2).err


def test_nor_by_a_config_that_names_the_weights(cli, detector, classifier_run):
    weights = f"Global.pretrained_model={detector}/best.pth"
    cli("eval", detector / "config.yml", "-o", weights)
    error = cli("eval", detector / "config.yml", "-o", weights, "Metric.target_fpr=0.5", status=2).err
    assert "ignite-cls calibrate" in error


@pytest.mark.parametrize(
    "override",
    [
        "Optimizer.lr=1",
        "Global.class_list_path=other.txt",
        "Architecture.input_size=99",
        "Eval.dataset.transforms=[Grayscale]",
        "Metric.main_indicator=loss",
        "Loss.label_smoothing=0.1",
    ],
)
def test_eval_refuses_what_training_has_settled(cli, classifier_run, override):
    assert "no effect" in cli("eval", classifier_run, "-o", override, status=2).err


def test_eval_applies_the_rest(cli, detector, classifier_run, pictures):
    overrides = ["Optimizer.lr=0.01", "Metric.per_class=true", f"Eval.dataset.data_dir={pictures}/train"]
    scores = cli("eval", classifier_run, "--json", "-o", *overrides).json
    assert scores["num_samples"] == 48 and "per_class" in scores
    assert "Give one" in cli("eval", classifier_run, pictures / "val", "-o", *overrides, status=2).err
    assert "threshold" not in cli("eval", detector, "--json", "-o", "Metric={positive_class: ~, target_fpr: ~}").json


@pytest.mark.parametrize(
    "override, message",
    [
        ("PostProcess.beam_width=5", "unknown key"),
        ("PostProcess.name=ARLabelDecode", "no effect"),
        ("PostProcess.use_space_char=true", "no effect"),
        ("Global.right_to_left=true", "no effect"),
        ("Metric.is_lower=false", "no effect"),
        ("Eval.batch_norm=batch", "no effect"),
    ],
)
def test_predict_refuses_what_it_would_not_use(cli, recogniser_run, words, override, message):
    assert message in cli("predict", recogniser_run, words / "val", "-o", override, status=2).err


@pytest.mark.parametrize(
    "override",
    [
        "Global.character_dict_path=dict.txt",
        "Global.amp_dtype=float16",
        "Global.all_ema=false",
        "Global.pretrained_dict_path=old.txt",
        "Train.dataset.cache_dir=cache",
        "Eval.dataset.samples_per_epoch=5",
        "Eval.sampler.name=BalancedSampler",
        "Global.feature_cache_dir=features",
    ],
)
def test_a_setting_that_a_run_has_no_use_for_is_refused(cli, classifier, override):
    (finding,) = cli("check", classifier, "--json", "-o", override, status=2).json["findings"]
    assert finding["code"] == "no_effect"
