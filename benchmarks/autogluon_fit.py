"""AutoGluon's image classifier, which prints its accuracy: python -m benchmarks.autogluon_fit TRAIN TEST SECONDS"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor


def table_of(folder: str) -> pd.DataFrame:
    return pd.DataFrame({"image": str(file), "label": file.parent.name} for file in sorted(Path(folder).glob("*/*")))


def main(train_folder: str, test_folder: str, seconds: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        predictor = MultiModalPredictor(label="label", path=f"{folder}/model", presets="medium_quality")
        predictor.fit(table_of(train_folder), time_limit=int(seconds))
        print(predictor.evaluate(table_of(test_folder), metrics=["accuracy"])["accuracy"])


if __name__ == "__main__":
    main(*sys.argv[1:])
