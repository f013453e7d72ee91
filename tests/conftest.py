import pytest

import safetyniah
from safetyniah.cli.main import main
from support.corpus import write_inputs, write_recipe
from support.tiny_guards import train_guard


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
