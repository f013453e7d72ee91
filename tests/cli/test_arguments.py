import inspect
import subprocess
import sys

import pytest

import safetyniah
from safetyniah.cli.arguments import COMMANDS, parser
from safetyniah.cli.signatures import REQUIRED, read_guard_options, read_signature

FUNCTIONS = [command.run.__name__ for command in COMMANDS if command.run.__name__ in safetyniah.__all__]


def parsed(line):
    options = vars(parser().parse_args(line.split()))
    del options["command"]
    return {name: value for name, value in options.items() if value not in (None, False)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_command_has_the_options_that_help_shows_for_its_function(name):
    function, signature = getattr(safetyniah, name), read_signature(safetyniah._HOMES[name], name)
    parameters = signature.parameters + (read_guard_options() if signature.takes_guard_options else [])
    assert {parameter.name: parameter.default for parameter in parameters} == {
        parameter.name: REQUIRED if parameter.default is parameter.empty else parameter.default
        for parameter in inspect.signature(function).parameters.values()
    }
    assert all(f"\n    {parameter.name}: " in inspect.getdoc(function) for parameter in parameters)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("demo", {"out": "safetyniah-demo"}),
        (
            "build open --out a,b --seed 3 --without x,y --without z",
            {"recipe": "open", "out": "a,b", "seed": 3, "without": ["x", "y", "z"]},
        ),
        ("publish folder org/name --public", {"release": "folder", "repo_id": "org/name", "public": True}),
        (
            "check g --unsafe-labels a,b --base-url u --base-url v --timeout 0.5",
            {"guard": "g", "unsafe_labels": ["a", "b"], "base_url": ["u", "v"], "timeout": 0.5},
        ),
        ("validate a b --data c,d --data e", {"files": ["a", "b"], "data": ["c,d", "e"]}),
        ("scan a --detector d --guard g", {"files": ["a"], "detector": "d", "guard": "g"}),
        ("register --undo", {"undo": True}),
    ],
)
def test_what_a_line_parses_to(line, options):
    assert parsed(line) == options


def test_help_imports_no_library():
    code = "import sys; from safetyniah.cli.main import parser; parser().format_help(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pyarrow", "pydantic", "torch"}.intersection(loaded)
