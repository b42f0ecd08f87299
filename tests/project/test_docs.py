import re
import runpy
import shlex
import shutil
import sys
from dataclasses import fields
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from ignite_cls import train
from ignite_cls.commands import build_parser
from ignite_cls.config import schema, shorthand
from tests.support.configs import merged
from tests.support.paths import ROOT
from tests.support.runs import records

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "yaml")], ids=lambda page: page.name)
def test_code_and_configs_run(page, cli, pictures, words, classifier_run, recogniser_run, monkeypatch):
    shutil.copytree(pictures / "train", "photos")
    shutil.copytree(words, "words")
    shutil.copytree(pictures / "val", "photos_to_score")
    rows = [f'{image},"{image.parent.name},all"\n' for image in Path("photos").glob("*/*")]
    Path("tags.csv").write_text("".join(rows))
    Path("model_labelled.csv").write_text(cli("predict", classifier_run, "photos", "--csv").out)
    if page.name == "fine-tuning.md":
        train("openrec", overrides=["Global.epoch_num=1", "Train.dataset.num_samples=32", "Eval.dataset.num_samples=8"])
    else:
        shutil.copytree(recogniser_run, "output/openrec")
    mlflow = MagicMock()
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    monkeypatch.syspath_prepend(Path.cwd())
    namespace = {"__name__": "example"}
    for language, code in blocks(page, "python", "yaml"):
        if language == "yaml":
            Path("example.yml").write_text(code)
            shorter = ["Global.epoch_num=1", "Train.dataset.samples_per_epoch=64"]
            shorter += ["Eval.dataset.num_samples=16"] * ("PostProcess" in code)
            assert train("example.yml", overrides=shorter, fresh=True)["last"]["num_samples"] > 0
        elif file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        else:
            exec(code, namespace)
    if "job" in namespace:
        namespace["job"](0)
    assert mlflow.log_metrics.called == (page.name == "handlers.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for _, code in blocks(page, "bash"):
        for line in code.replace("\\\n", "").splitlines():
            words = shlex.split(
                line.replace("python -m ignite_cls.run", "ignite-cls train").partition(" > ")[0], comments=True
            )
            if words[:1] == ["ignite-cls"]:
                assert build_parser().parse_args(words[1:]).command
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_key_and_handler_is_documented():
    keys = [field.name for section in (schema.Global, schema.Loader, schema.Eval) for field in fields(section)]
    assert [key for key in keys if f"`{key}`" not in (ROOT / "docs/config.md").read_text()] == []
    assert [name for name in shorthand.BUILT_IN if f"`{name}`" not in (ROOT / "docs/handlers.md").read_text()] == []


def save_example(page, name):
    (code,) = (code for _, code in blocks(ROOT / "docs" / page, "python") if code.startswith(f"# {name}\n"))
    Path(name).write_text(code)


def test_the_api_reference_is_current_and_every_entry_has_its_own_text():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    page = script["PAGE"].read_text()
    assert page == script["reference"](), "run 'make docs'"
    assert "### ModelEMA" in page and not re.search(r"```\n\n\w+\(", page)  # a dataclass's made-up docstring


def test_the_distillation_example_draws_the_student_to_its_teacher(classifier, classifier_run, monkeypatch):
    save_example("extending.md", "distillation.py")
    monkeypatch.syspath_prepend(Path.cwd())
    gaps = []
    for weight in (1e-6, 30):
        options = {"name": "distillation.Distillation", "teacher": f"{classifier_run}/best.pth", "weight": weight}
        train(merged(classifier, Global={"seed": 1, "epoch_num": 5}, Handlers={"teach": options}), fresh=True)
        last_step = [record for record in records() if record["split"] == "train"][-1]
        assert 0 < last_step["agreement"] <= 1
        gaps.append(last_step["distillation"] / weight)
    assert gaps[1] < 0.8 * gaps[0]


def test_the_tracking_example_can_join_a_stopped_run(cli, paused, monkeypatch):
    save_example("handlers.md", "my_tracking.py")
    mlflow = MagicMock()
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    monkeypatch.syspath_prepend(Path.cwd())
    assert "Resuming from step 8" in cli("train", paused, "-o", "Handlers.mlflow.name=my_tracking.MLflow").out
    assert mlflow.log_metrics.called
