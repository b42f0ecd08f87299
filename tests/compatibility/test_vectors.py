import io
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from ignite.engine import Engine
from PIL import Image

from ignite_cls.config.loading import load_config
from ignite_cls.config.section import Section
from ignite_cls.data.order import evaluation_requests
from ignite_cls.data.pipeline import Pipeline, Pixels
from ignite_cls.data.samplers import Population, RatioSampler
from ignite_cls.handlers import LRSchedule, TextScores, schedules
from ignite_cls.handlers.loading.order import Quota, TrainingOrder
from ignite_cls.images.text_resize import DEFAULT_BASE_SHAPE, RatioResize
from ignite_cls.models import build_model
from ignite_cls.optim.factory import build_optimizer
from ignite_cls.support.findings import Findings
from ignite_cls.tasks.catalogue import task_for
from ignite_cls.tasks.recognition.losses import ARLoss, CTCLoss

from .vector_inputs import model_input, noise, sampled, vectors, weight

MODELS = "svtrv2_tiny_rctc svtrv2_ctc svtrv2_ch repsvtr_ch crnn_ctc svtr_base_ctc svtrv2_nrtr".split()
MODELS += ["extra_svtrnet_local", "extra_two33_nrtr"]


@pytest.mark.parametrize("case", vectors("lr_schedules")["cases"], ids=str)
def test_schedules(case):
    options = dict(case["LRScheduler"])
    optimizer = torch.optim.AdamW([torch.zeros(1, requires_grad=True)], lr=0.01)
    seen = []
    engine = Engine(lambda engine, batch: seen.append(dict(optimizer.param_groups[0])))
    LRSchedule(optimizer, getattr(schedules, options.pop("name"))(**options)).attach(engine)
    engine.run(range(5), max_epochs=6)
    assert [group["lr"] for group in seen] == pytest.approx(case["lr"], abs=1e-12)
    assert [group["betas"][0] for group in seen] == pytest.approx(case.get("beta1", [0.9] * 30), abs=1e-12)


def label_task(case):
    dictionary = vectors("labels")["dictionaries"][case["dictionary"]]
    if dictionary:
        Path(dictionary["file_name"]).write_bytes(dictionary["content"].encode())
    scheme = "AR" if case["op"].startswith("AR") else "CTC"
    config = {
        "Global": {
            "character_dict_path": dictionary and dictionary["file_name"],
            "use_space_char": case["use_space_char"],
            "max_text_length": 6,
        },
        "Architecture": {
            "Encoder": {"name": "SVTRNet"},
            "Decoder": {"name": "NRTRDecoder" if scheme == "AR" else "CTCDecoder"},
        },
        "Train": {"dataset": {"transforms": [{f"{scheme}LabelEncode": {"is_reverse": case.get("is_reverse", False)}}]}},
    }
    return task_for(load_config(config), Findings())


def test_label_encoding():
    for case in vectors("labels")["encode"]:
        task = label_task(case)
        targets = task.label_encoder()([case["text"]])
        assert task.num_outputs == case["num_classes"], case
        assert targets["length"].item() == (case["length"] or 0), case
        assert case["label"] in (None, targets["label"][0].tolist()), case


def test_label_decoding():
    for case in vectors("labels")["decode"]:
        task = label_task(case)
        probabilities = torch.zeros(1, len(case["argmax"]), task.num_outputs)
        probabilities[0, range(len(case["argmax"])), case["argmax"]] = torch.tensor(case["max_prob"])
        (reading,) = task.codec.decode(probabilities)
        assert (reading.prediction, reading.confidence) == (case["text"], pytest.approx(case["confidence"], abs=1e-6))


@pytest.mark.parametrize("batch_size", [1, 5, 12])
def test_metric(batch_size):
    content = vectors("metric")
    for case in content["cases"]:
        metric = TextScores(**case["Metric"])
        for start in range(0, 12, batch_size):
            metric.update(tuple(zip(*content["pairs"][start : start + batch_size], strict=True)))
        scores = metric.compute()
        for name in ("acc", "norm_edit_dis", "num_samples"):
            assert scores[name] == pytest.approx(case[name], abs=1e-9)


@pytest.mark.parametrize("case", vectors("ctc_loss")["cases"])
def test_ctc_loss(case):
    targets = {key: torch.tensor(case[key]) for key in ("label", "length")}
    loss = CTCLoss(**case["Loss"])(torch.from_numpy(3 * noise("logits", [3, 6, 5])), targets)
    assert loss.item() == pytest.approx(float(case["loss"]), abs=1e-8)


@pytest.mark.parametrize("case", vectors("resize")["cases"])
def test_resize(case):
    y, x, c = np.ogrid[: case["h"], : case["w"], :3]
    file = io.BytesIO()
    Image.fromarray(((x * x + 7 * x * y + 13 * y + 80 * c) % 256).astype(np.uint8)).save(file, "PNG")
    description = {"channels": 3, "transforms": [*case["transforms"], {"Normalize": None}]}
    pipeline = Pipeline.from_description(description, "test", trusted=False)
    loaded = pipeline.load(file.getvalue())
    (result,) = pipeline.to_inputs(Pixels.stack([loaded]), torch.device("cpu"))
    assert (list(result.shape), loaded[1]) == (case["shape"], (0, case["content_width"]))
    assert not result[..., case["content_width"] :].any()
    np.testing.assert_allclose(sampled(result, 48), case["values"], atol=0.008)


def test_bucket_sizes():
    content = vectors("buckets")
    for case in content["resize_cases"]:
        resize = RatioResize(
            case.get("base_shape", DEFAULT_BASE_SHAPE), max_ratio=case["max_ratio"] or 10, padding=False
        )
        assert [resize.bucket(*size) for size in content["sizes_wh"]] == case["bucket"]
        assert [list(resize(Image.new("RGB", size))[0].shape[:2]) for size in content["sizes_wh"]] == case["output_hw"]


@pytest.mark.parametrize("case", vectors("buckets")["batch_cases"])
def test_bucket_batches(case):
    aspects = np.array([int(bucket) for bucket in Counter(case["bucket_counts"]).elements()])
    population = Population([Quota(np.arange(len(aspects)), len(aspects))], 0, 1, list, aspects)
    buckets = RatioSampler(first_bs=case["first_bs"]).buckets(population)
    order = TrainingOrder(buckets, seed=1, last_batch="fill")
    requests = list(order.requests(0, order.steps_per_epoch)) if case["is_training"] else evaluation_requests(buckets)
    sizes = {}
    for request in sorted(requests, key=lambda request: -len(request.ids)):
        (bucket,) = set(aspects[request.ids])
        sizes.setdefault(str(bucket), []).append(len(request.ids))
    assert sizes == case["batch_sizes"]
    assert {sample for request in requests for sample in request.ids} == set(range(len(aspects)))


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_models(name):
    content = vectors(name)
    model = build_model(content["Architecture"], content["num_classes"]).eval()
    own = model.state_dict()
    assert [[key, list(value.shape)] for key, value in own.items()] == [entry[:2] for entry in content["state_dict"]]
    as_built = ("num_batches_tracked", ".pe", ".mask")
    model.load_state_dict(
        {key: own[key] if key.endswith(as_built) else weight(key, shape) for key, shape, _ in content["state_dict"]}
    )

    optimizer = build_optimizer(Section.of({"name": "AdamW", "weight_decay": 0.1, "filter_bias_and_bn": True}), model)
    names = {parameter: key for key, parameter in model.named_parameters()}
    for group, role in zip(optimizer.param_groups, ("no_decay", "decay"), strict=True):
        assert [names[p] for p in group["params"]] == [
            key for key, _, its_role in content["state_dict"] if its_role == role
        ]

    for dtype, tolerance in ((torch.float32, 2e-4), (torch.float64, 1e-6 if "nrtr" in name else 1e-7)):
        model.to(dtype)
        for case in content["cases"]:
            images = model_input(case["input_shape"]).to(dtype)
            features = model.encoder(images)
            output = model.decoder(features)
            assert (list(features.shape), list(output.shape)) == (case["encoder_shape"], case["output_shape"])
            np.testing.assert_allclose(sampled(features, 64), case["encoder_values"], atol=tolerance, rtol=0)
            np.testing.assert_allclose(sampled(output.log(), 300), case["log_probs"], atol=tolerance, rtol=0)
            assert dtype == torch.float32 or output.argmax(-1).tolist() == case["argmax"]
            if forced := case.get("teacher_forced"):
                targets = {key: torch.tensor(forced[key]) for key in ("label", "length")}
                logits = model.decoder(features, targets)
                np.testing.assert_allclose(sampled(logits, 200), forced["logits"], atol=tolerance, rtol=0)
                assert ARLoss()(logits, targets).item() == pytest.approx(forced["ARLoss"], abs=tolerance)
