import codecs
from pathlib import Path

import pytest

from ignite_cls.config.loading import RECIPES, load_config
from ignite_cls.config.yaml_text import dump_yaml
from ignite_cls.errors import UserError

MODEL = "Architecture: {name: small_cnn}\n"


def loaded(text, *overrides):
    Path("c.yml").write_text(text)
    return load_config("c.yml", overrides)


@pytest.mark.parametrize(
    "text, message",
    [
        ("Global:\n  seed: 1\n  epoch_nun: 3\n", r"c.yml:4: Global.epoch_nun: unknown key. Did you mean 'epoch_num'"),
        ("Globel: {}\n", r"c.yml:2: Globel: unknown section. Did you mean 'Global'"),
        ("eval: {split: 0.1}\n", r"c.yml:2: eval: .*Did you mean 'Eval'"),
        ("epoch_num: 3\n", r"belongs under Global"),
        ("Global:\n  seed: 1\n  seed: 2\n", r"c.yml:4: 'seed' is given twice \(first at c.yml:3\)"),
        ("Global:\n  epoch_num: many\n", r"c.yml:3: Global.epoch_num: expected a whole number, not 'many'"),
        ("Global: {epoch_num: 0}\n", r"must be at least 1"),
        ("Global: 3\n", r"expected a mapping"),
        ("Global:\n\tseed: 1\n", r"c.yml:3: .*not tabs"),
        ("Global: {seed: 1\nTrain: {}\n", r"c.yml:2: not valid YAML"),
        ("Global: !!python/object/apply:os.getcwd []\n", r"tag .* is not supported"),
        ("_BASE_: c.yml\n", r"cycle: c.yml -> c.yml"),
        ("_BASE_: gone.yml\n", r"c.yml:2: _BASE_: .*gone.yml does not exist"),
        ("Global: " + "[" * 5000 + "]" * 5000, r"nests deeper than 32"),
        ("Global: &a [*a]\n", r"nests deeper than 32"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k},' * 9}]\n" for k in range(12)),
            r"more than 100,000 values",
        ),
        ("#" * 80 + ("\n" + "#" * 80) * 14_000, r"larger than 1 MiB"),
        ("format_version: 99\n", r"Upgrade"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_located(text, message):
    with pytest.raises(UserError, match=message):
        loaded(MODEL + text)


def test_bases_merge_in_order_and_errors_point_into_them():
    Path("sub").mkdir()
    Path("sub/a.yml").write_text(MODEL + "Global: &g {seed: 1, epoch_num: 2, eval_batch_step: [1, 2]}")
    Path("sub/b.yml").write_text(
        "_BASE_: [a.yml]\nGlobal: {<<: {seed: 7, epoch_num: 9}, epoch_num: 3, eval_batch_step: 5}"
    )
    settings = loaded("_BASE_: [sub/a.yml, sub/b.yml]", "Global.checkpoints=")["Global"]
    assert [settings[key] for key in ("seed", "epoch_num", "eval_batch_step", "checkpoints")] == [7, 3, 5, None]
    Path("sub/a.yml").write_text(MODEL + "Global:\n  sed: 1")
    with pytest.raises(UserError, match=r"sub/a.yml:3: Global.sed"):
        load_config("c.yml")


def test_a_new_name_drops_the_old_options_but_not_the_transforms():
    config = load_config("openrec", ["Train.dataset.label_file_list=[a.txt,b.txt]", "Train.dataset.name=SimpleDataSet"])
    assert config["Train"]["dataset"].keys() == {"name", "label_file_list", "transforms"}
    assert config["Train"]["dataset"]["label_file_list"] == ["a.txt", "b.txt"]
    assert load_config("openrec", ["Eval.split=0.1"])["Eval"]["dataset"] is None
    assert "Encoder" not in load_config("openrec", ["Architecture.name=small_cnn"])["Architecture"]


def test_global_outranks_a_label_op_which_outranks_the_default():
    text = "Architecture: {Encoder: {name: SVTRNet}}\n"
    text += "Train: {dataset: {transforms: [CTCLabelEncode: {max_text_length: 9}]}}"
    assert loaded(text)["Global"]["max_text_length"] == 9
    assert loaded(text, "Global.max_text_length=4")["Global"]["max_text_length"] == 4


@pytest.mark.parametrize("encoding, mark", [("utf-8", codecs.BOM_UTF8), ("utf-16-le", codecs.BOM_UTF16_LE)])
def test_windows_files(encoding, mark):
    Path("c.yml").write_bytes(mark + (MODEL + "Global:\n  output_dir: é\n").replace("\n", "\r\n").encode(encoding))
    assert load_config("c.yml")["Global"]["output_dir"] == "é"


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.yml")), ids=lambda path: path.stem)
def test_recipes_load_and_resolve_to_themselves(recipe):
    config = load_config(f"configs/{recipe.name}")
    assert loaded(dump_yaml(config)) == config


def test_scalars_mean_what_they_look_like():
    config = loaded(
        MODEL + "Optimizer: {lr: 1e-4}\nGlobal: {use_amp: yes, output_dir: 2024}\nMetric: {a: no, b: 0123, on: 1}"
    )
    assert (config["Optimizer"]["lr"], config["Global"]["use_amp"], config["Global"]["output_dir"]) == (
        1e-4,
        True,
        "2024",
    )
    assert config["Metric"] == {"a": "no", "b": "0123", "on": 1}


@pytest.mark.parametrize("override", ["Eval.split=0.2", "Eval.folds=3", "Eval.fold=1"])
def test_holding_out_in_place_of_a_dataset_keeps_its_transforms(override):
    text = MODEL + "Eval: {dataset: {name: ImageFolder, data_dir: val, transforms: [Resize]}}"
    assert loaded(text, override)["Eval"]["dataset"] == {"transforms": ["Resize"]}
    assert loaded(text.replace("name: ImageFolder, data_dir: val, ", ""), override).eval.dataset["transforms"]
