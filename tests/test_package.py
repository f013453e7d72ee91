import ast
import subprocess
import sys
import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import safetyniah

ROOT = Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
LAYERS = [
    ["__main__"],
    ["cli"],
    ["__init__"],
    ["_demo"],
    ["_score"],
    ["deploy"],
    ["leaderboard", "analysis"],
    ["reports"],
    ["eval_tasks"],
    ["mitigations"],
    ["builder"],
    ["scorers"],
    ["dataset_card", "filters"],
    ["core"],
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def modules(root):
    """Every source file, at any depth, as the parts of its dotted name."""
    packages = [marker.parent for marker in root.glob("*/__init__.py")]
    paths = [*root.glob("*.py"), *(path for package in packages for path in package.rglob("*.py"))]
    return {path.relative_to(root).with_suffix("").parts: path for path in paths}


def imports(root):
    """Each import of our own code, as the importing module and the imported name."""
    for module, path in modules(root).items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = ["safetyniah", *module[: -node.level]] if node.level else []
                names = [".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names]
            else:
                continue
            for first, *rest in (name.split(".") for name in names):
                if first == "safetyniah":
                    yield module, tuple(rest) if rest and rest[0] in DEPTH else ("__init__",)


def upward_imports(root):
    return {
        (module[0], imported[0])
        for module, imported in imports(root)
        if module[0] != imported[0] and DEPTH[module[0]] >= DEPTH[imported[0]]
    }


def cycle_of_groups(root):
    """A group is a folder within a top-level one, or a module that stands beside such folders."""
    order = TopologicalSorter()
    for module, imported in imports(root):
        if module[0] == imported[0] and module[:2] != imported[:2]:
            order.add(module[:2], imported[:2])
    try:
        order.prepare()
    except CycleError as error:
        return set(error.args[1])
    return None


def plant(root, files):
    for name, code in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(code)
        (root / Path(name).parts[0] / "__init__.py").touch()
    return root


def test_every_folder_is_packaged_layered_and_small():
    folders = [module[:-1] for module in modules(ROOT)]
    assert set(SETUPTOOLS["packages"]) == {".".join(("safetyniah", *folder)) for folder in folders}
    assert {module[0] for module in modules(ROOT)} == set(DEPTH)
    assert [folder for folder in set(folders) if folders.count(folder) > 17] == []


def test_imports_run_down_the_layers_and_form_no_cycle():
    assert any(len(module) > 2 for module, _ in imports(ROOT))
    assert upward_imports(ROOT) == set()
    assert cycle_of_groups(ROOT) is None


@pytest.mark.parametrize(
    "code",
    [
        "from ...reports.report import report",
        "from ... import reports",
        "import safetyniah.reports.report",
        "def late():\n    from safetyniah.reports import report",
    ],
)
def test_an_upward_import_in_a_nested_folder_is_found(tmp_path, code):
    assert upward_imports(plant(tmp_path, {"scorers/engine/bad.py": code})) == {("scorers", "reports")}


def test_a_cycle_between_nested_folders_is_found(tmp_path):
    files = {"scorers/engine/a.py": "from ..guards.b import x", "scorers/guards/c.py": "from ..engine.d import y"}
    assert cycle_of_groups(plant(tmp_path, files)) == {("scorers", "engine"), ("scorers", "guards")}


def test_leaderboard_stays_the_function_after_its_folder_is_imported():
    code = "import safetyniah.leaderboard.export; from safetyniah import leaderboard; assert callable(leaderboard)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_resolves():
    assert [getattr(safetyniah, name).__name__ for name in safetyniah.__all__] == safetyniah.__all__


def test_a_wheel_holds_every_data_file():
    packages = [ROOT.joinpath(*name.split(".")[1:]) for name in SETUPTOOLS["packages"]]
    shipped = {
        path for folder in packages for pattern in SETUPTOOLS["package-data"]["*"] for path in folder.glob(pattern)
    }
    files = {path for folder in packages if folder != ROOT for path in folder.rglob("*") if path.is_file()}
    assert {path for path in files if path.suffix not in (".py", ".pyc")} <= shipped


def test_every_public_name_and_every_module_says_what_it_is():
    assert [name for name in safetyniah.__all__ if not getattr(safetyniah, name).__doc__] == []
    assert [path for path in modules(ROOT).values() if not ast.get_docstring(ast.parse(path.read_bytes()))] == []
