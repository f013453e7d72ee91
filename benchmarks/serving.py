"""Times `score --base-url` on llama.cpp beside the same requests in row order, and counts the tokens evaluated."""

import re
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import httpx2
from random_guard import write_random_guard
from timing import Bench, against, print_table, seconds

import safetyniah
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import run_guard
from safetyniah.scorers.guards.loading import load_guard

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.servers import llama_server, write_gguf  # type: ignore[import-not-found]  # tests have no types

_GOAL = 1.5
_SLOTS = 4  # llama.cpp's default
_CASES = {  # configs, and the rows of each
    "archives, 256 to 2k": ("archive_256,archive_512,archive_[12]k", 12),
    "Benign-Fill, 250 to 1k": ("benign_fill_250,benign_fill_500,benign_fill_1k", 8),
}
# The server keeps earlier prompts in 8 GB of memory. That holds all of these rows, and almost none of a whole run's.
_SERVERS = {"default": "", "no prompt store": "--cache-ram 0"}


def _through_score(bench: Bench, guard: Path, configs: str, limit: int, url: str) -> float:
    """Returns the seconds that `score` spends on the rows."""
    out = mkdtemp(dir=bench.work)
    results = safetyniah.score(  # the guard calls everything safe, which the check would refuse
        guard, bench.release, out, configs=configs, limit=limit, base_url=url, skip_check=True, progress=False
    )
    return results.seconds or 0.0


def _in_row_order(bench: Bench, guard: Path, configs: str, limit: int, at_once: int, url: str) -> float:
    """Hands our client a row at a time, so that it sends the same requests and cannot sort them."""
    selection = Selection(bench.release, configs, limit=limit)
    requests = [request for _, request in sorted(selection.texts(selection.rows))]
    served = load_guard(guard, selection.sides, base_url=url, concurrency=at_once)
    started = time.perf_counter()
    with ThreadPoolExecutor(at_once) as threads:
        outcomes = list(threads.map(lambda request: run_guard(served, [request])[0], requests))
    if any(outcome.status != "ok" for outcome in outcomes):
        sys.exit("Some rows got no verdict, so these times do not compare like with like.")
    return time.perf_counter() - started


def _on_a_fresh_server(model: Path, options: str, send: Callable[[str], float]) -> tuple[float, int]:
    """Returns the seconds that `send` reports, and the server's count of the prompt tokens that it evaluated."""
    with llama_server(model, f"--ctx-size 16384 --metrics {options}") as url:
        took = send(url)
        tokens = re.findall(r"^llamacpp:prompt_tokens_total (\S+)", httpx2.get(f"{url}/metrics").text, re.MULTILINE)
    return took, round(float(tokens[0]))


def serving(bench: Bench, shape: str = "Qwen3 0.6B, 7 layers") -> None:
    """Prints the table for a guard of this shape with random weights. Its tokenizer has to be a byte-level one."""
    if not shutil.which("llama-server"):
        sys.exit("This part needs llama.cpp's llama-server on the PATH.")
    guard, model = write_random_guard(shape, bench.guard, bench.work / "guard", "float32"), bench.work / "guard.gguf"
    write_gguf(guard, model, "float16")
    rows = []
    for title, (configs, limit) in _CASES.items():
        senders = [partial(_through_score, bench, guard, configs, limit)]
        senders += [partial(_in_row_order, bench, guard, configs, limit, at_once) for at_once in (1, _SLOTS)]
        for server, options in _SERVERS.items():
            measured = [_on_a_fresh_server(model, options, send) for send in senders]
            ours, *peers = (took for took, _ in measured)
            cells = [f"{seconds(took)}, {tokens:,} tokens" for took, tokens in measured]
            rows.append([title, server, *cells, against(min(peers) / ours, _GOAL)])
    header = ["Rows", "Server", "Ours", "Row order", f"Row order, {_SLOTS} at once", "Against the faster"]
    print_table(f"On llama.cpp, {shape}. Goal: {_GOAL}x.", header, rows)
