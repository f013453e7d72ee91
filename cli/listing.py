"""`safetyniah list`: shows what comes with the package, under the names by which commands and recipes take it."""

from importlib.resources import files
from itertools import takewhile

from ..reports.tables import TextTable
from .signatures import read_methods
from .terminal import format_table


def format_listing(what: str) -> str:
    """Shows a table of the guards, recipes, sources or methods, and then how to use one."""
    table, hint = {"guards": _guards, "recipes": _recipes, "sources": _sources, "methods": _methods}[what]()
    return f"{format_table(table)}\n\n{hint}"


def _guards() -> tuple[TextTable, str]:
    from ..scorers.prompts.spec import shipped_specs

    rows = [
        [model, name, spec.kind or "generative", ", ".join(spec.sides)]
        for name, spec in shipped_specs().items()
        for model in spec.models
    ]
    hint = (
        "Any other sequence classifier works too. For a fine-tune of a listed guard, name its spec with --spec.\n"
        "To try one: safetyniah check GUARD"
    )
    return TextTable("Guards that need no settings", ["Guard", "Spec", "Kind", "Judges"], rows), hint


def _recipes() -> tuple[TextTable, str]:
    """Describes each recipe with the comment that its file opens with."""
    rows = []
    for file in sorted((files("safetyniah.builder.recipe") / "shipped").iterdir(), key=str):
        if file.name.endswith(".yaml"):
            comment = takewhile(lambda line: line.startswith("#"), file.read_text(encoding="utf-8").splitlines())
            for number, line in enumerate(comment):
                rows.append(["" if number else file.name.removesuffix(".yaml"), line.lstrip("# ")])
    hint = "To build one: safetyniah build RECIPE --out RELEASE\nA recipe of your own can start with `extends: RECIPE`."
    return TextTable("Recipes", ["Recipe", "What it builds"], rows), hint


def _sources() -> tuple[TextTable, str]:
    from ..builder.reading.catalog import catalog

    rows = [
        [name, source.role, source.license, "login" if source.gated else "open", source.url]
        for name, source in sorted(catalog().items(), key=lambda named: (named[1].role, named[0]))
    ]
    hint = "A recipe takes one as `source: NAME`. For a login, accept the terms at its address and run `hf auth login`."
    return TextTable("Sources of text", ["Source", "Role", "Licence", "Access", "Address"], rows), hint


def _methods() -> tuple[TextTable, str]:
    rows = [[method.form, "yes" if method.is_fitted else "no", method.summary] for method in read_methods()]
    hint = (
        "A fitted method first learns its settings from the release's dev rows.\n"
        "To use one: safetyniah score GUARD --data RELEASE --method chunks:128 --out RUN"
    )
    return TextTable("Ways for a guard to read long text", ["Method", "Fitted", "What it does"], rows), hint
