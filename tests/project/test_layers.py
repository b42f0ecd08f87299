import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

from tests.support.paths import ROOT

# A place may import from itself, and from the lines above its own. 'handlers' stands for that folder's loose modules.
LAYERS = [
    ("errors",),
    ("support",),
    ("formats",),
    ("config", "images"),
    ("files",),
    ("inference",),
    ("pages",),
    ("handlers.core",),
    ("handlers.loading", "handlers.metrics", "handlers.storage"),
    ("handlers",),
    ("engines", "html"),
    ("data", "models"),
    ("runtime",),
    ("tasks", "optim"),
    ("experiment",),
    ("evaluation",),
    ("export", "reporting", "training"),
    ("autoconfig", "comparing", "diagnostics"),
    ("selection",),
    ("api", "audit"),
    ("__init__",),
    ("serving",),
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


def circle_in(sources):
    """Of modules that import each other, also inside functions or for type checks. None if there is none."""

    def module_of(name):
        candidates = (name, f"{name}.__init__", name.rpartition(".")[0], f"{name.rpartition('.')[0]}.__init__")
        return next(filter(sources.__contains__, candidates), None)

    graph = {module: {*map(module_of, imports_of(module, source))} - {None} for module, source in sources.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]


def test_no_modules_import_each_other_in_a_circle():
    assert circle_in({module: file.read_text() for module, file in MODULES.items()}) is None
    assert circle_in({"p.a": "def f():\n    from .b import g", "p.b": "if TYPE_CHECKING:\n    from . import a"})


def test_the_architecture_page_lists_every_folder():
    page = (ROOT / "docs/architecture.md").read_text()
    assert [
        file.parent.name for file in ROOT.glob("ignite_cls/*/__init__.py") if f"`{file.parent.name}/" not in page
    ] == []


def test_every_test_file_has_a_test():
    files = sorted(Path(__file__).parents[1].rglob("test_*.py"))
    assert files and [file for file in files if not re.search(r"^def test_", file.read_text(), re.MULTILINE)] == []


def test_the_handlers_folder_can_be_copied_elsewhere():
    # Under another name, an absolute import of ours would fail, and so would a relative one that leaves the folder.
    for module, file in modules_in(ROOT / "handlers", "theirs.copied").items():
        packages = [name for name in imports_of(module, file.read_text()) if name.startswith(("ignite_cls", "theirs"))]
        assert all(name.startswith("theirs.copied.") for name in packages), file


def test_the_tests_need_nothing_from_the_benchmarks():
    for module, file in modules_in(Path(__file__).parents[1], "tests").items():
        assert not any(name.startswith("benchmarks") for name in imports_of(module, file.read_text())), file


TASK_WORDS = "classification|recognition|multi_label|Classification|Recognition|Recogniser|MultiLabel"
# Where a word has another meaning, or where the task is guessed or told by its file.
MAY_SAY = {
    TASK_WORDS: (
        *("tasks", "models", "commands.options", "autoconfig", "formats.pp_ocr", "inference.onnx_backend"),
        *("training.rehearsal", "training.rendered_pool", "training.drift"),  # a handler for one kind of network
    ),
    "Encoder": (
        "tasks",
        "models",
        "config.loading",
        "config.shorthand",
        "autoconfig",
    ),  # the shape of an Architecture section
    "text_resize|codec": ("tasks", "data", "images", "inference", "formats"),
    # These stand for "does it read text?".
    "is_stratified|tag_reader": (
        "tasks",
        "data",
        "autoconfig",
        "audit",
        "experiment",
        "evaluation",
        "api.training",
        "commands.check",
    ),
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
        "is_text = not task.is_stratified",
    ],
)
def test_such_a_question_is_seen_in_any_form(line):
    assert task_questions("ignite_cls.api.predictor", line)
