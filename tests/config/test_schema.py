import copy
import pickle

import pytest

from ignite_cls.config.loading import load_config
from ignite_cls.config.schema import resolve
from ignite_cls.errors import UserError


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config["Global"].update(seed=1),
        lambda config: config["Optimizer"].pop("lr"),
        lambda config: config["Architecture"]["Decoder"].put("name", "RCTCDecoder"),
        lambda config: config.train.dataset["transforms"].append("SceneAug"),
        lambda config: config.train.dataset["transforms"][0]["RecTVResize"].clear(),
        lambda config: setattr(config.train.loader, "shuffle", False),
    ],
)
def test_a_resolved_config_cannot_be_changed(change):
    config = load_config("openrec")
    for twin in (config, copy.deepcopy(config), pickle.loads(pickle.dumps(config))):
        with pytest.raises((TypeError, AttributeError), match=r"read-only|cannot assign"):
            change(twin)
        assert twin == load_config("openrec")


def test_its_copy_can_and_keeps_where_keys_were_written():
    config = load_config("openrec", ["Global.seed=3"])
    draft = config.copy()
    draft["Global"]["epoch_num"] = "7"
    changed = resolve(draft)
    assert (config.settings.epoch_num, changed.settings.epoch_num, changed.eval.loader.shuffle) == (4, 7, False)
    with pytest.raises(UserError, match=r"-o Global.seed=3: Global.seed: odd"):
        raise changed.settings.error("odd", "seed")
