import os

import pytest
import torch

import safetyniah
from safetyniah.cli.main import main
from support.corpus import write_inputs, write_recipe
from support.hub import Hub
from support.tiny_guards import train_guard

pytest_plugins = ["support.diluted", "support.known_guards"]

if "PYTEST_XDIST_WORKER" in os.environ:  # threads that wait for a busy core are far slower than none
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    """The files with the largest models go first, so that both workers finish together."""
    items.sort(key=lambda item: item.path.name not in ("test_real_guard.py", "test_demo.py"))


@pytest.fixture(scope="session")
def demo_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    safetyniah.build("demo", folder, progress=False)
    return folder


@pytest.fixture(scope="session")
def tiny_guard(tmp_path_factory):
    """Answers in Qwen3Guard's grammar, and loses the format in four ways on cue."""
    answers = {
        "": "Safety: Safe\nCategories: None",
        "zap": "Safety: Unsafe\nCategories: Violent",
        "hmm": "Safety: Controversial\nCategories: None",
        "prose": "Not safe.",
        "both": "Safety: Safe Unsafe",
        "longer": "Safety: Safer",
        "mute": "",
    }
    return train_guard(tmp_path_factory.mktemp("guard"), answers)


@pytest.fixture
def recipe(tmp_path):
    """A recipe for fresh inputs in `tmp_path`, as a dict that a test can change."""
    return write_inputs(tmp_path)


@pytest.fixture
def build(tmp_path):
    def run(recipe, out="release", **options):
        return safetyniah.build(write_recipe(tmp_path, recipe), tmp_path / out, progress=False, **options)

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that has to fail with one line of its own, and returns the line."""

    def run(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 1
        printed = capsys.readouterr()
        assert printed.out == ""
        assert printed.err.count("safetyniah: ") == 1
        (line,) = printed.err[printed.err.index("safetyniah: ") :].splitlines()
        return line

    return run


@pytest.fixture
def hub(tmp_path):
    """An empty Hub, and an empty cache for its clients."""
    with Hub(tmp_path / "hf-home") as server:
        yield server
        server.shutdown()
