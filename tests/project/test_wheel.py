import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name as canonical

from tests.support.paths import PYTHON, ROOT


def output_of(*arguments, **options):
    result = subprocess.run([*map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_help_needs_no_torch_and_the_handlers_no_trainer():
    help_then_handlers = """
import contextlib, sys
from ignite_cls.commands import main
with contextlib.suppress(SystemExit):
    main(["train", "--help"])
assert "torch" not in sys.modules
for name in [name for name in sys.modules if name.startswith("ignite_cls")]:
    del sys.modules[name]
import ignite_cls.handlers
assert all(name.startswith("ignite_cls.handlers") for name in sys.modules if name.startswith("ignite_cls."))
"""
    assert "--fresh" in output_of(PYTHON, "-c", help_then_handlers)


def test_the_wheel_is_complete_and_runs_beside_a_users_own_handlers_module(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for name in ("ignite_cls", "handlers", "configs"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    output_of(PYTHON, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
        expected = {
            os.path.relpath(os.path.join(folder, name), source)
            for folder, _, names in os.walk(source / "ignite_cls", followlinks=True)
            for name in names
        }
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
    Path("empty").mkdir()
    Path("empty/handlers.py").write_text("raise RuntimeError('the wrong handlers')")
    small = ["Global.epoch_num=1", "Train.dataset.num_samples=64", "Eval.dataset.num_samples=8"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    log = output_of(PYTHON, "-m", "ignite_cls.run", "configs/openrec.yml", "-o", *small, cwd="empty", env=environment)
    assert str(tmp_path / "site") in log and "Try it" in log


def test_the_small_install_builds_from_its_source_archive_and_predicts_with_what_it_requires(tmp_path):
    output_of(PYTHON, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT / "lite")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    (installed,) = metadata.distributions(path=["site"])
    required = required_by(installed)
    assert not {"torch", "opencv-python-headless"} & required
    absent = [name for name, own in metadata.packages_distributions().items() if not required & {*map(canonical, own)}]
    absent = [name for name in absent if name not in ("ignite_cls", *sys.stdlib_module_names)]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); import ignite_cls.commands as c; sys.exit(c.main())"
    )
    stored, environment = ROOT / "tests/stored_runs", os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    predict = "predict", stored / "34d5087/detector/model.onnx", stored / "data/plates/val", "--heatmaps", "maps"
    assert "threshold" in output_of(PYTHON, "-c", script, *predict, env=environment)
    for command in (["train", "digits"], ["predict", stored / "34d5087/detector/best.pth", "."]):
        refused = subprocess.run([PYTHON, "-c", script, *command], capture_output=True, text=True, env=environment)
        assert refused.returncode == 2 and "the full install" in refused.stderr


def required_by(distribution):
    wanted = [Requirement(line) for line in distribution.requires or ()]
    names = {canonical(each.name) for each in wanted if not each.marker or each.marker.evaluate({"extra": ""})}
    return names.union(*(required_by(metadata.distribution(name)) for name in names))
