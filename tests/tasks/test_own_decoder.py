"""Decoders from outside the package, which declare their codec and loss."""

import pytest
import torch
from torch import nn

from ignite_cls import Predictor, train
from ignite_cls.models.recognition.ctc import CTCDecoder
from ignite_cls.models.recognition.nrtr import NRTRDecoder
from ignite_cls.tasks.recognition.codec import CTCCodec
from ignite_cls.tasks.recognition.losses import CTCLoss
from tests.support.configs import merged
from tests.support.runs import records


class Stepwise(NRTRDecoder):
    pass


class Undeclared(nn.Linear):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)

    def forward(self, tokens):
        return super().forward(tokens) if self.training else super().forward(tokens).softmax(dim=2)


class Shouting(CTCCodec):
    scheme = "Shouting"

    def _characters(self, indices, confidences):
        return [(character.upper(), p) for character, p in super()._characters(indices, confidences)]


class WithSpread(CTCLoss):
    def forward(self, logits, targets):
        return {"loss": super().forward(logits, targets), "spread": logits.std()}


class Loud(CTCDecoder):
    label_codec = Shouting
    default_loss = f"{__name__}.WithSpread"


def with_decoder(config, name, **options):
    return merged(config, Architecture={"Decoder": {"name": f"{__name__}.{name}", **options}})


@pytest.mark.parametrize("name, scheme, outputs", [("Stepwise", "AR", 39), ("Undeclared", "CTC", 37)])
def test_the_declaration_picks_the_targets_and_the_loss(recogniser, name, scheme, outputs):
    options = {"num_encoder_layers": 0, "num_decoder_layers": 1} if name == "Stepwise" else {}
    assert train(with_decoder(recogniser, name, **options))["last"]["loss"] > 0
    stored = torch.load("run/best.pth")
    assert (stored["task"]["codec"]["scheme"], stored["config"]["Loss"]["name"]) == (scheme, f"{scheme}Loss")
    assert stored["config"]["Architecture"]["Decoder"]["out_channels"] == outputs


def test_a_codec_and_a_loss_of_its_own_train_and_predict(recogniser, recogniser_run, words):
    start = {"pretrained_model": f"{recogniser_run}/best.pth", "character_dict_path": str(words / "dict.txt")}
    train(merged(with_decoder(recogniser, "Loud"), Global=start, Optimizer={"lr": 1e-5}))
    text = "".join(answer.prediction for answer in Predictor("run", trust_code=True)(words / "val"))
    assert "spread" in records()[0] and text.isupper()


def test_another_codecs_loss_is_refused(cli, recogniser):
    config = merged(with_decoder(recogniser, "Stepwise"), Loss={"name": "CTCLoss"})
    assert "Use ARLoss" in cli("train", config, status=2).err
