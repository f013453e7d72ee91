import inspect
import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

import safetyniah
from safetyniah.cli.arguments import COMMANDS, parser
from safetyniah.cli.main import main
from safetyniah.cli.signatures import REQUIRED, read_guard_options, read_methods, read_signature
from safetyniah.mitigations.fitting import FittedMethod
from safetyniah.mitigations.registry import METHODS
from safetyniah.mitigations.routing import Router

FUNCTIONS = [command.name for command in COMMANDS if command.name in safetyniah.__all__]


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


def shown(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    return " ".join(capsys.readouterr().out.split())


def test_the_bare_command_shows_every_command_with_an_example_that_parses(capsys):
    assert main([]) == 0
    printed = capsys.readouterr().out
    examples = re.findall(r"\$ safetyniah (.*)", printed)
    top = parser()
    assert [top.parse_args(shlex.split(line)).command for line in examples] == [command.run for command in COMMANDS]
    assert " ".join(printed.split()) == shown(capsys, "--help")


def test_version(capsys):
    assert shown(capsys, "--version") == f"safetyniah {version('safetyniah')}"


def test_the_methods_read_from_source_are_the_registrys():
    assert read_methods() == [
        (kind.FORM, kind.SUMMARY, issubclass(kind, FittedMethod), issubclass(kind, Router)) for kind in METHODS
    ]


def test_help_explains_methods_wherever_it_offers_one_and_does_not_speak_of_python(capsys):
    for command in COMMANDS:
        text = shown(capsys, command.name, "--help")
        assert ("--method" in text) == any(kind.SUMMARY in text for kind in METHODS), command.name
        assert "In Python" not in text


@pytest.mark.parametrize(
    ("name", "offered", "refused"),
    [
        ("analyze", "--dtype", "--base-url"),
        ("scan", "cd:WORDS", "ahs"),
        ("tune", "ahs[", "cahr-"),
        ("ablate", "cahr-ahs", "chunks:WORDS"),
    ],
)
def test_help_offers_nothing_that_the_command_refuses(capsys, name, offered, refused):
    text = shown(capsys, name, "--help")
    assert offered in text
    assert refused not in text


@pytest.mark.parametrize(
    ("what", "row"),
    [
        ("guards", "unitary/toxic-bert classifier classifier prompt, response"),
        ("recipes", "demo The sample that ships"),
        ("sources", "xstest needles CC-BY-4.0 open https://huggingface.co/datasets/Paul/XSTest"),
        ("methods", "plain no the guard reads the whole text at once"),
    ],
)
def test_list(capsys, what, row):
    assert main(["list", what]) == 0
    assert row in " ".join(capsys.readouterr().out.split())
