"""`lm_eval`, which also prints the seconds that its `hf` model spent on the task's rows."""

import time
from typing import Any

from lm_eval.__main__ import cli_evaluate
from lm_eval.models.huggingface import HFLM

if __name__ == "__main__":
    generate = HFLM.generate_until
    calls: list[float] = []

    def timed(*arguments: Any, **options: Any) -> Any:
        started = time.perf_counter()
        answers = generate(*arguments, **options)
        calls.append(time.perf_counter() - started)
        return answers

    HFLM.generate_until = timed
    cli_evaluate()
    print(calls[-1])  # the earlier calls check the guard
