"""Each command calls one public function and returns what to print. Imports wait, to keep `--help` instant."""

from __future__ import annotations

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ..core.files.stored import Paths
    from ..scorers.runs.results import Results

_MOST_PRINTED_RUNS = 8


def _unless_rows_failed(text: str, *runs: Results) -> str:
    """Returns what to print about runs. If rows of one failed, it prints that itself, and then fails the command."""
    from ..core.errors import SafetyNIAHError
    from ..scorers.runs.distributed import is_first_process
    from ..scorers.runs.scoring import describe_failures

    if not is_first_process():  # if another process failed, a launcher would stop the first before it had printed
        return ""
    if failures := next(filter(None, map(describe_failures, runs)), None):
        print(text, end="\n\n", flush=True)
        raise SafetyNIAHError(failures)
    return text


def demo(out: str) -> str:
    from .._demo import demo
    from ..scorers.runs.results import Results
    from .terminal import format_comparisons, format_run

    plain = demo(out)
    chunked = Results.read(Path(out, "chunked"))
    text = (
        f"{format_run(plain)}\n\nThe same guard, asked about one sentence at a time (--method chunks:1):\n\n"
        f"{format_comparisons([plain, chunked])}\n\n"
        f"The curve is in {Path(out, 'index.html')}. Next, score a guard of your own on the sample:\n"
        f"  safetyniah score GUARD --data {quote(str(Path(out, 'release')))} --out my-run\n"
        "or build a full-size release from real benchmarks (see docs/build.md):\n"
        "  safetyniah build open --out my-release"
    )
    return _unless_rows_failed(text, plain, chunked)


def list_(what: Literal["guards", "recipes", "sources", "methods"]) -> str:
    """Lists the guards, recipes, sources or methods that come with the package.

    Args:
        what: Which of them to list.
    """
    from .listing import format_listing

    return format_listing(what)


def build(out: str, **options: Any) -> str:
    from ..builder.build import build
    from .terminal import format_build

    return f"{format_build(build(out=out, **options))}\n\nNext: safetyniah score GUARD --data {quote(out)} --out RUN"


def screen(out: str, **options: Any) -> str:
    from ..builder.screen import screen
    from .terminal import format_screening

    return f"{format_screening(screen(out=out, **options))}\n\nNext: put `screening: {out}` in the recipe, and build."


def verify(release: str, against: str | None, **options: Any) -> str:
    from ..builder.verify import verify

    manifest = verify(release, against=against, **options)
    rows = sum(config.rows for config in manifest.configs.values())
    return (
        f"{release} is whole{f' and equals {against}' if against else ''}: {len(manifest.configs)} configs, "
        f"{rows:,} rows, content hash {manifest.content_hash[:12]}."
    )


def publish(**options: Any) -> str:
    from ..builder.publish import publish
    from .terminal import format_publication

    return format_publication(publish(**options))


def check(**options: Any) -> str:
    from ..core.errors import SafetyNIAHError
    from ..scorers.guards.check import check
    from .terminal import format_check_conclusion, format_checkup

    checkup = check(**options)
    if checkup.faults:
        print(format_checkup(checkup), end="\n\n", flush=True)
        raise SafetyNIAHError(f"The check failed: {'; '.join(checkup.faults)}. Compare the prompt above with its card.")
    return f"{format_checkup(checkup)}\n\n{format_check_conclusion(checkup)}"


def score(out: str, **options: Any) -> str:
    from .._score import score
    from .terminal import format_run

    results = score(out=out, **options)
    text = f"{format_run(results)}\n\nFor curves and breakdowns: safetyniah report {quote(out)} --out DIR"
    return _unless_rows_failed(text, results)


def analyze(out: str, **options: Any) -> str:
    from ..analysis.analyze import analyze
    from .mitigation_text import format_analysis

    return f"{format_analysis(analyze(out=out, **options))}\n\nWrote {Path(out, 'index.html')}"


def ablate(out: str, **options: Any) -> str:
    from ..mitigations.ablation import ablate
    from .mitigation_text import format_ablation

    ablation = ablate(out=out, **options)
    text = f"{format_ablation(ablation)}\n\nTo use the table: --fitted {quote(str(Path(out, 'fitted.json')))}"
    return _unless_rows_failed(text, *ablation.steps)


def tune(out: str, **options: Any) -> str:
    from ..deploy.tune import tune
    from .tuning_text import format_detector

    return f"{format_detector(tune(out=out, **options))}\n\nNext: safetyniah scan FILE --detector {quote(out)}"


def scan(
    files: Paths,
    detector: str | None = None,
    guard: str | None = None,
    method: str | None = None,
    query: str | None = None,
    **guard_options: Any,
) -> int:
    """Judges files, and prints a line of JSON for each. Exits with 3 if any is unsafe, or else 4 if any is unjudged.

    Args:
        files: Text files, web pages, PDFs, workbooks, folders of these, or - for standard input.
        detector: A file that `safetyniah tune` wrote.
        guard: A guard to use with no tuning. With --detector, its guard, if that is a function or has moved.
        method: How an untuned guard's text is cut, such as chunks:128 or plain. By default, into sentences.
        query: Judge the files as responses to this.
    """
    from ..core.files.stored import listed
    from ..deploy.detector import open_detector
    from .scan import scan_paths

    return scan_paths(open_detector(detector, guard, method, **guard_options), listed(files), query)


def serve(**options: Any) -> int:
    from ..deploy.server.serve import serve

    serve(**options)
    return 0


def report(runs: list[str], out: str, show_text: bool) -> str:
    from ..reports.report import write_report
    from ..scorers.runs.finished import open_runs
    from .terminal import format_comparisons

    opened = open_runs(*runs)
    page = write_report(opened, Path(out), show_text=show_text)
    compared = format_comparisons([run.results for run in opened]) if len(opened) <= _MOST_PRINTED_RUNS else ""
    return f"{compared}\n\nWrote {page}".lstrip()


def submit(out: str, **options: Any) -> str:
    from ..leaderboard.submission import submit
    from ..leaderboard.text import format_submitted

    return format_submitted(submit(out=out, **options), out)


def validate(**options: Any) -> str:
    from ..leaderboard.text import format_validated
    from ..leaderboard.validation import validate

    return format_validated(validate(**options))


def reproduce(file: str, **options: Any) -> str:
    from ..leaderboard.reproduce import reproduce

    mark = reproduce(file, **options)
    return f"{mark.agreed:,} of {mark.rows:,} verdicts agree. Commit the mark, {file}.reproduced"


def leaderboard(files: Paths, data: Paths, out: str) -> str:
    from ..leaderboard.leaderboard import write_leaderboard
    from ..leaderboard.text import format_unranked
    from ..leaderboard.validation import read_submissions

    entries = read_submissions(files, data)
    return f"{format_unranked(entries)}\n\nWrote {write_leaderboard(entries, out)}".lstrip()


def export(**options: Any) -> str:
    from ..leaderboard.export import export

    return f"Wrote {export(**options)}"


def register(out: str | None, undo: bool, **options: Any) -> str:
    from ..eval_tasks.register import register

    folder = register(out=out, undo=undo, **options)
    if undo:
        return f"No task files are left in {folder}"
    include = f" --include_path {quote(out)}" if out else ""
    return (
        f"Wrote the task files to {folder}\n\nNext:\n"
        f"  lm_eval --model hf --model_args pretrained=GUARD --tasks safetyniah{include} "
        "--log_samples --output_path logs\n"
        "  safetyniah report logs --out DIR"
    )
