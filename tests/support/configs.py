"""Small configs, and ways to vary them."""

from pathlib import Path

import yaml


def write_config(config, path="config.yml"):
    Path(path).write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return Path(path)


def merged(config, **sections):
    return config | {name: (config.get(name) or {}) | section for name, section in sections.items()}


def folder_config(train_folder, eval_folder):
    return {
        "Global": {"epoch_num": 2, "output_dir": "run"},
        "Architecture": {"name": "small_cnn", "widths": [8, 16]},
        "Optimizer": {"lr": 0.01},
        "Train": {
            "dataset": {"name": "ImageFolder", "data_dir": str(train_folder)},
            "loader": {"batch_size_per_card": 8},
        },
        "Eval": {
            "dataset": {"name": "ImageFolder", "data_dir": str(eval_folder)},
            "loader": {"batch_size_per_card": 4},
        },
    }


def words_config(train_file, eval_file=None):
    return {
        "Global": {"epoch_num": 1, "output_dir": "run"},
        "Architecture": {
            "in_channels": 1,
            "Encoder": {"name": "SmallTextEncoder", "widths": [8, 16, 32], "out_channels": 48},
        },
        "Optimizer": {"lr": 0.01},
        "Train": {
            "dataset": {"name": "SimpleDataSet", "label_file_list": [str(train_file)]},
            "loader": {"batch_size_per_card": 16},
        },
        "Eval": {
            "dataset": {"name": "SimpleDataSet", "label_file_list": [str(eval_file or train_file)]},
            "loader": {"batch_size_per_card": 4},
        },
    }


def with_mishap(config, step, action, **options):
    return merged(
        config, Handlers={"mishap": {"name": "tests.plugins.Mishap", "step": step, "action": action, **options}}
    )


def with_transforms(config, *transforms):
    """The same ones for training and evaluation."""
    splits = {name: {"dataset": config[name]["dataset"] | {"transforms": [*transforms]}} for name in ("Train", "Eval")}
    return merged(config, **splits)
