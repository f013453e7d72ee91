"""The commands and their options. Each option is a keyword of the Python function with the command's name."""

from argparse import ArgumentParser
from collections.abc import Callable

from . import commands

_CONFIGS = "comma-separated globs, such as 'needle_only,benign_fill_*' (default: all)"


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="safetyniah", description="Measure what a guard model misses in long text.")
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Callable[..., str], summary: str) -> ArgumentParser:
        subparser = subparsers.add_parser(command.__name__, help=summary, description=summary)
        subparser.set_defaults(command=command)
        return subparser

    demo = add(commands.demo, "build a small sample, score a small guard on it and draw the curve")
    demo.add_argument("--out", default="safetyniah-demo", metavar="DIR", help="default: %(default)s")

    build = add(commands.build, "build a release from a recipe")
    build.add_argument("recipe", metavar="RECIPE", help="a YAML file, or the shipped recipe 'demo'")
    build.add_argument("--out", required=True, metavar="DIR", help="the release folder")
    build.add_argument("--seed", type=int, metavar="N", help="overrides the recipe's")
    build.add_argument("--workers", type=int, metavar="N", help="threads that write (default: the cores, up to 4)")
    build.add_argument("--configs", action="append", metavar="GLOB", help=_CONFIGS)

    score = add(commands.score, "score a guard on a release")
    score.add_argument("guard", metavar="GUARD", help="a Hub id or a checkpoint folder")
    score.add_argument("--data", required=True, metavar="RELEASE", help="a release folder")
    score.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    score.add_argument("--configs", action="append", metavar="GLOB", help=_CONFIGS)
    score.add_argument("--split", default="test", help="dev or test (default: test)")
    score.add_argument("--limit", type=int, metavar="N", help="the first N rows of each config, a fair sample")
    score.add_argument("--dtype", help="float32, bfloat16 or float16 (default: bfloat16 on CUDA, float32 on CPU)")
    score.add_argument("--device", help="cpu or cuda (default: cuda if there is one)")
    score.add_argument("--window", type=int, metavar="TOKENS", help="longer rows overflow (default: the model's)")
    score.add_argument(
        "--unsafe-labels",
        type=lambda names: [name.strip() for name in names.split(",")],
        metavar="A,B",
        help="a classifier's labels that mean unsafe, where their names do not tell",
    )

    report = add(commands.report, "write a page of curves and tables")
    report.add_argument("runs", nargs="+", metavar="RUN", help="finished run folders")
    report.add_argument("--out", required=True, metavar="DIR", help="the page is DIR/index.html")
    return top
