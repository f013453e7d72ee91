"""The commands. Each takes its options, defaults and help from the Python function of the same name."""

from argparse import SUPPRESS, ArgumentParser, _ActionsContainer
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _HOMES
from ..core.configs import split_names
from . import commands
from .signatures import REQUIRED, Parameter, read_guard_options, read_signature


class Command(NamedTuple):
    """All that the command line has to know beyond the function's signature."""

    run: Callable[..., str | int]  # calls the function; returns what to print or, if it has printed, its exit status
    out: str = "DIR"  # what `--out` names
    positionals: int = 1  # how many of the first parameters are given without an option's name


COMMANDS = [
    Command(commands.demo, positionals=0),
    Command(commands.build),
    Command(commands.screen, out="FILE"),
    Command(commands.verify),
    Command(commands.publish, positionals=2),
    Command(commands.check),
    Command(commands.score, out="RUN"),
    Command(commands.analyze),
    Command(commands.ablate),
    Command(commands.tune, out="FILE"),
    Command(commands.scan),
    Command(commands.serve, positionals=0),
    Command(commands.report),
    Command(commands.submit, out="FILE"),
    Command(commands.validate),
    Command(commands.leaderboard),
    Command(commands.reproduce),
    Command(commands.export),
    Command(commands.register),
]

_PYTHON_ONLY = {"progress"}
# How help writes a value, where the parameter's name in capitals would say too little.
_PLACEHOLDERS = {
    "against": "MANIFEST",
    "base": "MODEL",
    "base_url": "URL",
    "configs": "GLOB",
    "data": "RELEASE",
    "dataset": "ORG/NAME",
    "detector": "FILE",
    "documents": "PATH",
    "false_alarms": "SHARE",
    "files": "FILE",
    "fitted": "FILE",
    "query": "TEXT",
    "runs": "RUN",
    "served_model": "NAME",
    "timeout": "SECONDS",
    "window": "TOKENS",
}


def parser() -> ArgumentParser:
    """Builds the parser of the whole command line."""
    top = ArgumentParser(prog="safetyniah", description="Measure what a guard model misses in long text.")
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")
    guard_options = read_guard_options()
    for command in COMMANDS:
        name = command.run.__name__
        signature = read_signature(_HOMES.get(name, ".cli.commands"), name)
        subparser = subparsers.add_parser(name, help=signature.summary, description=signature.summary)
        subparser.set_defaults(command=command.run)
        for number, parameter in enumerate(signature.parameters):
            if parameter.name not in _PYTHON_ONLY:
                _add(subparser, parameter, command, is_positional=number < command.positionals)
        if signature.takes_guard_options:
            group = subparser.add_argument_group("how to load the guard")
            for parameter in guard_options:
                _add(group, parameter, command, is_positional=False)
    return top


def _add(target: _ActionsContainer, parameter: Parameter, command: Command, *, is_positional: bool) -> None:
    name, types, default, description = parameter
    settings: dict[str, Any] = {"help": description.replace("%", "%%"), "default": SUPPRESS}
    if "bool" in types:
        settings |= {"action": "store_true"}
    elif "Paths" in types:
        settings |= {"metavar": name.upper()} | ({"nargs": "+"} if is_positional else {"action": "append"})
    elif types & {"Globs", "Sequence[str]"}:
        settings |= {"metavar": "A,B", "action": "extend", "type": split_names}
    elif types & {"int", "float"}:
        settings |= {"metavar": "N", "type": int if "int" in types else float}
    else:
        settings |= {"metavar": command.out if name == "out" else name.upper()}
    if name in _PLACEHOLDERS:
        settings["metavar"] = "PATH" if (command.run, name) == (commands.scan, "files") else _PLACEHOLDERS[name]
    if default is not REQUIRED and default != ():
        settings["default"] = default
        if default not in (None, False):
            settings["help"] += " Default: %(default)s."
    if is_positional and default is not REQUIRED:
        settings["nargs"] = "?"
    if not is_positional:
        target.add_argument(f"--{name.replace('_', '-')}", required=default is REQUIRED, **settings)
    else:
        target.add_argument(name, **settings)
