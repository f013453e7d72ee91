"""How far margins in bfloat16 lie from those in float32: ours, and a plain forward pass's."""

from typing import Any

import numpy as np
import torch
from timing import Bench, print_table
from transformers import AutoModelForCausalLM

from safetyniah.core.families import BENIGN_FILL
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import run_guard
from safetyniah.scorers.guards.internals import Internals
from safetyniah.scorers.guards.loading import load_guard

_LENGTHS = (250, 1000)
_ROWS = 24  # at each length


def margins(bench: Bench) -> None:
    """Prints the root mean square of each way's distance from a plain float32 pass, and the largest."""
    if bench.skip_check:
        print("Precision is not measured: it takes a trained --guard.\n")
        return
    selection = Selection(bench.release, list(map(BENIGN_FILL.config, _LENGTHS)), limit=_ROWS)
    requests = [request for _, request in selection.texts(selection.rows)]
    guards = {dtype: load_guard(bench.guard, dtype=dtype, device="cpu") for dtype in ("float32", "bfloat16")}
    internals = Internals(guards["float32"])
    inputs = [internals.locate(request, 0, len(request.audited)) for request in requests]

    @torch.inference_mode()
    def plain_pass(dtype: str) -> list[float]:
        model: Any = AutoModelForCausalLM.from_pretrained(bench.guard, dtype=dtype)
        found = []
        for located in inputs:
            assert located
            logits = model(torch.from_numpy(located.tokens).long()[None], logits_to_keep=1).logits[0, -1].float()
            by_verdict = {verdict: float(logits[token]) for token, verdict in located.labels.items()}
            found.append(by_verdict["unsafe"] - by_verdict["safe"])
        return found

    exact = np.array(plain_pass("float32"))
    ways: dict[str, Any] = {"a plain pass in bfloat16": plain_pass("bfloat16")}
    for dtype, guard in guards.items():
        ways[f"ours in {dtype}"] = [outcome.margin for outcome in run_guard(guard, requests)]
    rows = []
    for name, values in ways.items():
        errors = np.abs(np.array(values) - exact)
        rows.append([name, f"{np.sqrt(np.mean(errors**2)):.2g}", f"{errors.max():.2g}"])
    print_table(f"Distance from float32's margins, on {len(requests)} rows.", ["", "Root mean square", "Largest"], rows)
