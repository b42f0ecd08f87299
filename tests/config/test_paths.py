import copy
import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.config.loading import load_config
from ignite_cls.config.paths import contract_paths, expand_paths
from tests.support.configs import merged, with_mishap, write_config
from tests.support.toy_jobs import write_class_folders

FOLDERS = st.lists(st.sampled_from(["a", "b c", "é", "$x"]), max_size=3).map("/".join)


@given(FOLDERS, FOLDERS, FOLDERS, st.sampled_from(["", "hf:"]))
def test_a_path_means_the_same_from_any_other_file(config_folder, rest, run_folder, scheme):
    content = {"list": [{"path": f"{scheme}$CONFIG_DIR/{rest}"}], "plain": "photos", "number": 3}
    expand_paths(content, f"/project/{config_folder}")
    assert content["list"][0]["path"] == scheme + os.path.normpath(f"/project/{config_folder}/{rest}")
    stored = copy.deepcopy(content)
    contract_paths(stored, f"/project/output/{run_folder}")
    assert "project" not in str(stored)
    expand_paths(stored, f"/project/output/{run_folder}")
    assert stored == content and content["plain"] == "photos"


def test_each_file_has_its_own_folder_and_plain_paths_start_from_the_working_one(tmp_path):
    Path("sub").mkdir()
    Path("sub/base.yml").write_text("Global: {class_list_path: $CONFIG_DIR/names.txt, output_dir: out}")
    Path("c.yml").write_text("_BASE_: sub/base.yml\nGlobal: {pretrained_model: $CONFIG_DIR/m.pth}")
    settings = load_config("c.yml").settings
    assert (settings.class_list_path, settings.pretrained_model) == (f"{tmp_path}/sub/names.txt", f"{tmp_path}/m.pth")
    assert settings.output_dir == "out"


@pytest.mark.parametrize("data, out", [("photos", "c.yml"), ("photos", "configs/c.yml"), ("{here}/photos", "c.yml")])
def test_a_copied_project_uses_its_own_pictures(cli, tmp_path, monkeypatch, data, out):
    write_class_folders(Path("one/photos"), {"a": 10, "b": 10})
    monkeypatch.chdir("one")
    cli("init", data.format(here=Path.cwd()), "--out", out)
    assert str(tmp_path) not in Path(out).read_text()
    shutil.copytree(".", "../two")
    monkeypatch.chdir("../two")
    write_class_folders(Path("photos"), {"c": 10}, seed=1)
    cli("train", out, "-o", "Global.epoch_num=1")
    assert torch.load("output/c/best.pth")["task"]["labels"] == ["a", "b", "c"]


def test_data_elsewhere_keeps_its_absolute_path(cli, pictures):
    cli("init", pictures, "--out", "c.yml")
    assert f"data_dir: {pictures}/train" in Path("c.yml").read_text()


def test_a_moved_run_resumes_and_is_scored_from_anywhere(cli, classifier, pictures, monkeypatch):
    shutil.copytree(pictures, "one/data")
    for split, name in (("Train", "train"), ("Eval", "val")):
        classifier[split]["dataset"]["data_dir"] = f"$CONFIG_DIR/data/{name}"
    config = merged(classifier, Global={"output_dir": "$CONFIG_DIR/run"})
    cli("train", write_config(with_mishap(config, 8, "SIGTERM"), "one/c.yml"), status=143)
    Path("one").rename("two")
    said = cli("train", "two/c.yml").out
    assert "Resuming from step 8" in said and "Changed setting" not in said
    assert "already finished" in cli("train", "two/run/config.yml").out
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli("calibrate", "../two/run", "--out", "deep/down/m.pth")
    assert cli("eval", "deep/down/m.pth", "--json").json["num_samples"] == 21


def test_a_model_file_does_not_name_the_home_folder(cli, classifier, pictures, monkeypatch):
    monkeypatch.setenv("HOME", str(pictures))
    cli("train", classifier)
    assert pictures.name not in str(torch.load("run/best.pth")["config"])
    assert cli("eval", "run", "--json").json["num_samples"] == 21
