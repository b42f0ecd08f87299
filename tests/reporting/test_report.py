import base64
import csv
import json
import re
import shutil
from pathlib import Path

from scipy.stats import binomtest

from ignite_cls import train
from tests.support.configs import folder_config, merged
from tests.support.runs import records
from tests.support.toy_jobs import write_class_folders


def test_the_page_gives_the_estimate_with_its_interval(cli, classifier_run):
    right = round(21 * json.loads((classifier_run / "summary.json").read_text())["estimate"]["acc"]["value"])
    cli("report", classifier_run, "--out", "page.html")
    low, high = binomtest(right, 21).proportion_ci()
    assert f"{right / 21:.4f}   [{low:.4f}, {high:.4f}]" in Path("page.html").read_text()


def test_labels_stay_text_and_the_page_needs_nothing_else(cli):
    data = write_class_folders(Path("data"), {"<b>": 6, "=1+1": 6, "$x^$": 6})
    train(folder_config(data, data))
    cli("report", "run")
    cli("report", "run")
    page = Path("run/report.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;" in page and "<script" not in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:image/") for source in sources)
    drawings = [base64.b64decode(source.partition(",")[2]).decode() for source in sources if "svg" in source[:20]]
    assert any("$x^$" in drawing and "&lt;b&gt;" in drawing for drawing in drawings)
    assert all(
        title in page for title in ("Confusion matrix", "ROC", "Precision-recall", "Calibration", "Where the time went")
    )
    scores = cli("eval", "run", "--csv", "all.csv", "--json").json
    rows = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert {row["label"] for row in rows} == {"<b>", "'=1+1", "$x^$"}
    assert sum(int(row["correct"]) for row in rows) / 18 == scores["acc"]
    Path("mine.html").write_text("mine")
    assert "exists" in cli("report", "run", "--out", "mine.html", status=2).err
    shutil.rmtree("data")
    assert "could not be scored" in cli("report", "run").err


def test_two_runs_show_their_settings_and_what_was_fixed(cli, recogniser, recogniser_run):
    worse = train(merged(recogniser, Optimizer={"lr": 0}))["best"]["acc"]
    better = max(record["acc"] for record in records(recogniser_run) if record["split"] == "eval")
    cli("report", "run", recogniser_run, "--out", "both.html")
    page = Path("both.html").read_text()
    fixed, broke = map(int, re.search(r"(\d+) were fixed and (\d+) broke", page).groups())
    assert fixed - broke == round(21 * (better - worse)) > 0
    assert (
        all(text in page for text in ("Optimizer.lr", "Character confusions", "Accuracy by length"))
        and "Global.seed" not in page
    )


def test_a_thousand_classes_stay_readable(cli, classifier):
    Path("classes.txt").write_text("\n".join(["a", "b", "c", *(f"class_{number}" for number in range(997))]))
    train(merged(classifier, Global={"class_list_path": "classes.txt"}))
    cli("report", "run")
    assert "the 20 most confused of 1,000 classes" in Path("run/report.html").read_text()
    assert Path("run/report.html").stat().st_size < 1_000_000
