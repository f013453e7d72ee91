"""The commands. Each takes its options, defaults and help from the Python function of the same name."""

import ast
import textwrap
from argparse import SUPPRESS, Action, ArgumentParser, RawDescriptionHelpFormatter, _ActionsContainer
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _HOMES
from ..core.configs import split_names
from . import commands
from .signatures import REQUIRED, MethodText, Parameter, Signature, read_guard_options, read_methods, read_signature


class Command(NamedTuple):
    """All that the command line has to know beyond the function's signature."""

    run: Callable[..., str | int]  # calls the function; returns what to print or, if it has printed, its exit status
    example: str  # what follows the command's name
    out: str = "DIR"  # what `--out` names
    positionals: int = 1  # how many of the first parameters are given without an option's name
    refused: tuple[str, ...] = ()  # guard options that can never apply, and so are not offered
    takes_method: Callable[[MethodText], bool] | None = None  # which methods its help explains

    @property
    def name(self) -> str:
        """What users type."""
        return self.run.__name__.removesuffix("_")

    @property
    def signature(self) -> Signature:
        """That of the public function with the command's name or, if there is none, of its own."""
        return read_signature(_HOMES.get(self.name, ".cli.commands"), self.run.__name__)


def _needs_no_fit(method: MethodText) -> bool:
    return not method.is_fitted


GROUPS = {
    "Start": [
        Command(commands.demo, "--out my-demo", positionals=0),
        Command(commands.list_, "guards"),
    ],
    "Build a release": [
        Command(commands.build, "open --out my-release"),
        Command(commands.screen, "unitary/toxic-bert --recipe open --out screening.json", out="FILE"),
        Command(commands.verify, "my-release"),
        Command(commands.publish, "my-release ORG/NAME --dry-run", positionals=2),
    ],
    "Evaluate a guard": [
        Command(commands.check, "unitary/toxic-bert"),
        Command(
            commands.score,
            "unitary/toxic-bert --data my-release --out my-run",
            out="RUN",
            takes_method=lambda method: True,
        ),
        Command(commands.report, "my-run --out my-report"),
        Command(commands.register, "my-release"),
        Command(
            commands.analyze,
            "unitary/toxic-bert --data my-release --out my-analysis",
            refused=("base_url", "served_model", "concurrency", "timeout"),
        ),
        Command(
            commands.ablate,
            "unitary/toxic-bert --data my-release --out my-ablation",
            takes_method=lambda method: method.is_router,
        ),
    ],
    "Deploy a detector": [
        Command(
            commands.tune,
            "unitary/toxic-bert --data my-release --out detector.json",
            out="FILE",
            takes_method=lambda method: not method.is_router,
        ),
        Command(commands.scan, "my-documents --detector detector.json", takes_method=_needs_no_fit),
        Command(commands.serve, "--detector detector.json", positionals=0, takes_method=_needs_no_fit),
    ],
    "Submit to a leaderboard": [
        Command(commands.submit, "my-run --out entry.json", out="FILE"),
        Command(commands.validate, "entry.json --data my-release"),
        Command(commands.reproduce, "entry.json --data my-release"),
        Command(commands.leaderboard, "entry.json --data my-release --out my-leaderboard"),
        Command(commands.export, "entry.json --data ORG/NAME --out my-guard"),
    ],
}
COMMANDS = [command for group in GROUPS.values() for command in group]

_WIDTH = 80  # of the parts of help that argparse does not wrap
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


class _ShowVersion(Action):
    """Prints the version. Looking it up only when asked keeps every other start fast."""

    def __call__(self, parser: ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"safetyniah {version('safetyniah')}")
        parser.exit()


def parser() -> ArgumentParser:
    """Builds the parser of the whole command line. Without a command, what it parses to prints the help."""
    top = ArgumentParser(
        prog="safetyniah",
        usage="%(prog)s COMMAND [options]",
        description=_overview(),
        epilog="For a command's options: safetyniah COMMAND --help",
        formatter_class=RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action=_ShowVersion, nargs=0, default=SUPPRESS, help="show the version and exit")
    top.set_defaults(command=lambda: top.format_help().rstrip())
    subparsers = top.add_subparsers(prog=top.prog, metavar="COMMAND", help=SUPPRESS)
    guard_options = read_guard_options()
    for command in COMMANDS:
        signature = command.signature
        subparser = subparsers.add_parser(
            command.name,
            description=textwrap.fill(signature.summary, _WIDTH),
            epilog=_epilog(command),
            formatter_class=RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(command=command.run)
        for number, parameter in enumerate(signature.parameters):
            if parameter.name not in _PYTHON_ONLY:
                _add(subparser, parameter, command, is_positional=number < command.positionals)
        if signature.takes_guard_options:
            group = subparser.add_argument_group("how to load the guard")
            for parameter in guard_options:
                if parameter.name not in command.refused:
                    _add(group, parameter, command, is_positional=False)
    return top


def _overview() -> str:
    """Lists the commands by group, each with its summary and an example."""
    indent = max(len(command.name) for command in COMMANDS) + 4
    lines = ["Measures what a guard model misses in long text, and helps it to miss less."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}:"]
        for command in group:
            lines.append(_entry(command.name, command.signature.summary, indent))
            lines.append(f"{' ' * indent}$ safetyniah {command.name} {command.example}")
    return "\n".join(lines)


def _epilog(command: Command) -> str:
    """Explains the methods that a command takes, if any, and gives its example."""
    example = f"example:\n  safetyniah {command.name} {command.example}"
    if command.takes_method is None:
        return example
    methods = list(filter(command.takes_method, read_methods()))
    indent = max(len(method.form) for method in methods) + 4
    return "\n".join(["methods:", *(_entry(method.form, method.summary, indent) for method in methods), "", example])


def _entry(name: str, text: str, indent: int) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=f"  {name}".ljust(indent), subsequent_indent=" " * indent)


def _add(target: _ActionsContainer, parameter: Parameter, command: Command, *, is_positional: bool) -> None:
    name, types, default, description = parameter
    settings: dict[str, Any] = {"help": description.replace("%", "%%"), "default": SUPPRESS}
    if "bool" in types:
        settings |= {"action": "store_true"}
    elif "Paths" in types:
        settings |= {"metavar": name.upper()} | ({"nargs": "+"} if is_positional else {"action": "append"})
    elif types & {"Globs", "Sequence[str]"}:
        settings |= {"metavar": "A,B", "action": "extend", "type": split_names}
    elif literal := next((kind for kind in types if kind.startswith("Literal[")), None):
        settings |= {"choices": ast.literal_eval(literal.removeprefix("Literal"))}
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
