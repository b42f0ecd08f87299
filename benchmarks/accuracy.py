"""Time to accuracy of the recipes, and two studies: python -m benchmarks.accuracy [NAME...]"""

from __future__ import annotations

import json
import logging
import statistics
import subprocess

from .harness import ROOT, cifar, command, data, row, run_chosen, scratch, seconds_of, train_command


def _recipe(name: str, score: str, *overrides: str, result: str = "last") -> None:
    folder = scratch()
    seconds = seconds_of(
        lambda: subprocess.run(
            train_command(name, *overrides, folder=folder), check=True, stdout=subprocess.DEVNULL, cwd=ROOT
        )
    )
    summary = json.loads((folder / "summary.json").read_text())
    scores = (
        f"{key} {score} {summary[key][score]:.4f}" for key in dict.fromkeys((result, "ema", "test")) if key in summary
    )
    row(name, f"{seconds:.0f} s", *scores)


def openrec() -> None:
    _recipe("openrec", "acc")


def cifar10() -> None:
    _recipe("cifar10", "acc", f"Train.dataset.data_dir={cifar()}", f"Eval.dataset.data_dir={cifar()}")


def deepfake() -> None:
    _recipe(
        "deepfake",
        "auroc",
        f"Train.dataset.data_dir={data('cifake')}/train",
        f"Eval.dataset.data_dir={data('cifake')}/test",
    )


def _ants_and_bees() -> list[str]:
    return [f"Train.dataset.data_dir={data('hymenoptera')}/train", f"Eval.dataset.data_dir={data('hymenoptera')}/val"]


def finetune() -> None:
    _recipe("finetune", "acc", *_ants_and_bees())


def imagenet() -> None:
    folder = data("imagenet_samples")
    overrides = (f"Global.class_list_path={folder}/synsets.txt", f"Eval.dataset.data_dir={folder}/val")
    scores = json.loads(
        subprocess.run(
            command("eval", "imagenet_eval", "--json", "-o", *overrides), check=True, capture_output=True
        ).stdout
    )
    row("imagenet_eval", f"top-1 {scores['acc']}", f"top-5 {scores['top5']}")


def scene_text() -> None:
    real = f"Train.dataset.sources.real.label_file_list=[{data('iiit5k')}/train.txt]"
    _recipe(
        "scene_text",
        "acc",
        real,
        f"Test.dataset={{name: SimpleDataSet, label_file_list: [{data('iiit5k')}/test.txt]}}",
        result="best",
    )


def _summaries(recipe: str, seeds: int, *overrides: str) -> list[dict]:
    from ignite_cls import train

    logging.basicConfig(handlers=[logging.NullHandler()])
    settings = ("Global.eval_epoch_step=null", "Global.save_epoch_step=null", *overrides)
    return [
        train(recipe, overrides=[f"Global.output_dir={scratch()}", f"Global.seed={seed}", *settings])
        for seed in range(seeds)
    ]


def _spread(summaries: list[dict], key: str, score: str = "acc") -> str:
    values = [100 * summary[key][score] for summary in summaries]
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"


def loss_gate() -> None:
    """Averaging never changes the training, so each run's live model is the arm without an average."""
    jobs = {
        "openrec": ["Global.epoch_num=1", "Train.dataset.num_samples=4800", "Eval.dataset.num_samples=500"],
        "cifar10": [
            *(f"Train.dataset.data_dir={cifar()}", "Eval.split=0.1", "Global.epoch_num=2"),
            *("Architecture.widths=[16,32,64]", "Architecture.depth=1", "Architecture.padding=1"),
        ],
    }
    for recipe, job in jobs.items():
        for schedule in ("LinearLR", "ConstLR"):
            settings = (*job, "Global.use_ema=true", f"LRScheduler={{name: {schedule}, warmup_epoch: 0.2}}")
            plain, gated = (_summaries(recipe, 5, *settings, f"Global.all_ema={flag}") for flag in ("true", "false"))
            row(
                recipe,
                schedule,
                f"none {_spread(plain, 'last')}",
                f"plain {_spread(plain, 'ema')}",
                f"gated {_spread(gated, 'ema')}",
            )


def cache() -> None:
    for name, cache_dir in (("decoded each time", "null"), ("cached", scratch())):
        summaries = _summaries(
            "finetune",
            3,
            *_ants_and_bees(),
            "Global.epoch_num=4",
            "Global.use_amp=true",
            f"Train.dataset.cache_dir={cache_dir}",
        )
        row("finetune", name, f"acc {_spread(summaries, 'last')}", f"auroc {_spread(summaries, 'last', 'auroc')}")


if __name__ == "__main__":
    from ignite_cls.support.processes import tune_process

    tune_process()
    run_chosen([openrec, cifar10, deepfake, finetune, imagenet, loss_gate, cache, scene_text])
