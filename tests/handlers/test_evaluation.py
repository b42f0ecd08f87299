import pytest
from ignite.engine import Engine

from ignite_cls import handlers
from tests.support.tiny_trainer import small_model


@pytest.mark.parametrize(
    "options, steps",
    [
        ({"every_steps": [15, 4], "every_epochs": None}, [19, 23, 25]),
        ({"every_steps": 10, "every_epochs": [2, 2]}, [10, 20, 25]),
        ({"every_epochs": [150, 10], "at_start": True}, [0, 25]),
    ],
)
def test_evaluation_triggers(options, steps):
    engine, seen = Engine(lambda engine, batch: None), []
    handlers.Evaluation(small_model(), lambda module: seen.append(engine.state.iteration) or {}, **options).attach(
        engine
    )
    engine.run(range(5), max_epochs=5)
    assert seen == steps
