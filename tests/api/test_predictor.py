import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from ignite_cls import Predictor, UserError, train
from tests.support.openocr_configs import NRTR, svtr


def test_every_kind_of_input_gives_one_answer(classifier_run, pictures):
    predictor, file = Predictor(classifier_run / "best.pth", top_k=2), pictures / "val/a/0.png"
    array = np.array(Image.open(file))
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    answers = [
        predictor(image)
        for image in (file, str(file), file.read_bytes(), Image.open(file), array, tensor, tensor / 255)
    ]
    assert len({(answer.prediction, answer.confidence, answer.top_k) for answer in answers}) == 1
    assert answers[0].top_k[0] == (answers[0].prediction, answers[0].confidence) and len(answers[0].top_k) == 2
    assert [len(predictor(many)) for many in (pictures / "val", f"{pictures}/val/**/[01].png", [array] * 3)] == [
        21,
        6,
        3,
    ]
    clear, white, black = (predictor(Image.new("RGBA", (99, 7), colour)) for colour in ("#0000", "white", "black"))
    assert clear == white != black
    with pytest.raises(UserError, match="Do not normalise"):
        predictor(tensor - 128.0)


def test_predictions_stream(classifier_run):
    predictor, picture = Predictor(classifier_run, batch_size=4), np.zeros((16, 16, 3), np.uint8)
    pictures = iter([picture] * 100)
    first = next(predictor.predict(pictures))
    assert len(list(pictures)) == 96 and first == predictor([picture] * 4)[0]


def test_a_decoder_that_writes_a_character_at_a_time_can_be_restricted(recogniser):
    train(recogniser | {"Architecture": {"Encoder": svtr(last_stage=False), "Decoder": NRTR}})
    stored = torch.load("run/best.pth")
    weights, labels = stored["state_dict"], stored["task"]["labels"]
    # Whatever it sees, this model now likes 'a' best, then '1', and never ends a word.
    last_norm = max(key for key in weights if key.endswith("norm3.weight") and "decoder.decoder" in key)
    weights[last_norm].zero_()
    weights[last_norm.replace("weight", "bias")].fill_(1)
    head = weights["decoder.tgt_word_prj.weight"].zero_()
    head[1 + labels.index("a")], head[1 + labels.index("1")] = 0.2, 0.1
    torch.save(stored, "rigged.pth")
    blank = np.zeros((32, 64), np.uint8)
    readings = [Predictor("rigged.pth", allowed_characters=allowed)(blank).prediction for allowed in (None, "1z")]
    assert [set(reading) for reading in readings] == [{"a"}, {"1"}]


def test_an_answer_does_not_depend_on_its_neighbours(recogniser, words):
    recogniser["Eval"]["dataset"]["transforms"] = [{"RecDynamicResize": {"image_shape": [32, 32]}}]
    train(recogniser)
    alone, together = (Predictor("run", batch_size=size)(words / "val") for size in (1, 21))
    assert [a.prediction for a in alone] == [a.prediction for a in together]
    assert [a.confidence for a in alone] == pytest.approx([a.confidence for a in together], abs=1e-5)


def test_ensembles_and_flips_average_probabilities(cli, classifier_run, pictures):
    file, models = pictures / "val/a/0.png", [classifier_run / "epoch_1.pth", classifier_run / "best.pth"]
    views = (Image.open(file), Image.open(file).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    singles = [dict(Predictor(model, top_k=3)(view).top_k) for model in models for view in views]
    (line,) = cli("predict", *models, file, "--flip", "--json").lines
    assert line["confidence"] == pytest.approx(max(np.mean([single[label] for single in singles]) for label in "abc"))


def test_text_has_a_confidence_a_character_and_can_be_restricted(recogniser_run, words):
    free, digits = (Predictor(recogniser_run, allowed_characters=allowed)(words / "val") for allowed in (None, "123"))
    assert all("".join(character for character, _ in answer.characters) == answer.prediction for answer in free)
    assert set("".join(answer.prediction for answer in digits)) == set("123") < set("".join(a.prediction for a in free))
    twice = Predictor([recogniser_run] * 2)(words / "val")
    assert [(a.prediction, a.confidence) for a in twice] == [(a.prediction, a.confidence) for a in free]


def test_a_bad_file_is_reported_and_formulas_stay_text(cli, classifier_run, pictures):
    shutil.copy(pictures / "val/a/0.png", "=1+1.png")
    Path("bad.png").write_text("no")
    result = cli("predict", classifier_run / "best.pth", "bad.png", "gone.png", "=1+1.png", "--csv")
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert [(row["path"], bool(row["error"])) for row in rows] == [
        ("bad.png", True),
        ("gone.png", True),
        ("'=1+1.png", False),
    ]
    assert "bad.png: it is not an image" in result.err
    cli("predict", classifier_run / "best.pth", "bad.png", status=2)
