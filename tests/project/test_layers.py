import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

from tests.support.paths import ROOT

# A place may import from itself, and from the lines above its own. 'handlers' stands for that folder's loose modules.
LAYERS = [
    ("errors", "handlers.core"),
    ("handlers.loading", "handlers.metrics", "handlers.storage"),
    ("handlers",),
    ("support", "pages"),
    ("config", "engines"),
    ("data", "models"),
    ("runtime",),
    ("tasks",),
    ("experiment", "optim"),
    ("deployment", "evaluation"),
    ("reporting", "training", "predictor"),
    ("api", "comparing", "inspection"),
    ("__init__",),
    ("commands",),
    ("__main__", "run"),
]
LAYER_OF = {place: index for index, places in enumerate(LAYERS) for place in places}


def modules_in(folder, package):
    files = sorted(folder.rglob("*.py"))
    assert files, f"{folder} holds no Python file"
    return {".".join((package, *file.relative_to(folder).with_suffix("").parts)): file for file in files}


MODULES = modules_in(ROOT / "ignite_cls", "ignite_cls") | modules_in(ROOT / "handlers", "ignite_cls.handlers")


def imports_of(module, source):
    """Each imported name in full, whether it was written as a relative or an absolute import."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def place_of(name):
    parts = name.split(".")[1:]
    return next((place for place in (".".join(parts[:2]), *parts[:1]) if place in LAYER_OF), "__init__")


def upward_imports(module, source):
    own = place_of(module)
    ours = (name for name in imports_of(module, source) if name.split(".")[0] == "ignite_cls")
    return [name for name in ours if place_of(name) != own and LAYER_OF[place_of(name)] >= LAYER_OF[own]]


def test_every_folder_and_loose_module_has_a_layer():
    assert {name.split(".")[1] for name in MODULES} == {place.split(".")[0] for place in LAYER_OF}


def test_the_package_has_few_loose_modules():
    assert 0 < len(list((ROOT / "ignite_cls").glob("*.py"))) <= 8


def test_imports_point_one_way():
    found = {module: upward_imports(module, file.read_text()) for module, file in MODULES.items()}
    assert {module: names for module, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "line",
    ["from ..tasks import base", "from .. import tasks", "import ignite_cls.models", "from ignite_cls import train"],
)
def test_an_upward_import_is_seen_in_any_spelling(line):
    assert upward_imports("ignite_cls.data.order", line)


def test_the_handlers_folder_can_be_copied_elsewhere():
    # Under another name, an absolute import of ours would fail, and so would a relative one that leaves the folder.
    for module, file in modules_in(ROOT / "handlers", "theirs.copied").items():
        packages = [name for name in imports_of(module, file.read_text()) if name.startswith(("ignite_cls", "theirs"))]
        assert all(name.startswith("theirs.copied.") for name in packages), file


def test_the_tests_need_nothing_from_the_benchmarks():
    for module, file in modules_in(Path(__file__).parents[1], "tests").items():
        assert not any(name.startswith("benchmarks") for name in imports_of(module, file.read_text())), file


TASK_WORDS = "classification|recognition|multi_label|Classification|Recognition|Recogniser"
# Where a word has another meaning, or where the task is guessed.
MAY_SAY = {
    TASK_WORDS: ("tasks", "models", "commands.init", "inspection.starter"),
    "Encoder": ("tasks", "models", "config.loading", "inspection.starter"),  # the shape of an Architecture section
    "text_resize|codec": ("tasks", "data", "models.recognition.pp_ocr"),  # which describes foreign weights
}


def words_of(source):
    """Every name, attribute, part of an import and whole string."""
    for node in ast.walk(ast.parse(source)):
        for attribute in ("id", "attr", "name", "module"):
            if isinstance(text := getattr(node, attribute, None), str):
                yield from text.split(".")
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def task_questions(module, source):
    place, words = module.removeprefix("ignite_cls."), set(words_of(source))
    forbidden = [pattern for pattern, places in MAY_SAY.items() if not place.startswith(places)]
    return sorted(word for word in words for pattern in forbidden if re.fullmatch(pattern, word))


def test_nothing_outside_the_tasks_and_init_asks_which_task_it_has():
    found = {module: task_questions(module, file.read_text()) for module, file in MODULES.items()}
    assert {module: words for module, words in found.items() if words} == {}


@pytest.mark.parametrize(
    "line",
    [
        "from ..tasks.recognition.codec import CTCCodec",
        "is_text = task.kind == 'recognition'",
        "is_text = isinstance(model, models.Recogniser)",
        "is_text = 'Encoder' in config['Architecture']",
        "is_text = pipeline.text_resize is not None",
    ],
)
def test_such_a_question_is_seen_in_any_form(line):
    assert task_questions("ignite_cls.deployment.predictor", line)
