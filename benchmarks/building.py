"""Building beside pyarrow alone, and archives beside lm-eval's RULER generator."""

import sys
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from timing import SAFETYNIAH, Bench, against, call, megabytes, print_table, run, seconds

import safetyniah
from safetyniah.core.families import length_of
from safetyniah.core.schema import TEXT_COLUMNS

_RULER_ROWS = 200  # at each length; it first searches for the haystack's size, which fewer rows would overweigh


def text_bytes(release: Path) -> int:
    return sum(
        pc.sum(pc.binary_length(column)).as_py() or 0
        for shard in release.glob("data/*/*.parquet")
        for column in pq.read_table(shard, columns=list(TEXT_COLUMNS)).columns
    )


def whole_builds(bench: Bench) -> None:
    rows = []
    for recipe in (bench.recipe, "demo"):
        out = bench.work / Path(recipe).stem
        command = run(SAFETYNIAH, "build", recipe, "--out", out / "command")
        python = call(safetyniah.build, recipe, out / "python", progress=False)
        tables = map(pq.read_table, (out / "python").glob("data/*/*.parquet"))  # only the writing is timed
        peer = sum(call(pq.write_table, table, out / "scratch", compression="zstd") for table in tables)
        times = [f"{seconds(own)}, {against(own / peer, 3, at_most=True)}" for own in (command.seconds, python)]
        rows.append(
            [
                Path(recipe).name,
                megabytes(text_bytes(out / "python")),
                seconds(peer),
                *times,
                megabytes(command.resident),
            ]
        )
    header = ["Recipe", "Text", "pyarrow alone", "Command", "Python", "Peak memory"]
    print_table("Building. Goal: within 3x of pyarrow, and under 1,500 MB.", header, rows)


def archives(bench: Bench) -> None:
    tokenizer, rows = safetyniah.Manifest.read(bench.release).recipe["archive"]["tokenizer"], []
    for number, (title, configs) in enumerate({"256 to 30k": "archive_[0-9]*", "1k to 4k": "archive_[124]k"}.items()):
        out = bench.work / str(number)
        command = run(SAFETYNIAH, "build", bench.recipe, "--out", out / "command", "--configs", configs)
        python = call(safetyniah.build, bench.recipe, out / "python", configs=configs, progress=False)
        lengths = map(length_of, safetyniah.Manifest.read(out / "python").configs)
        ruler = run(sys.executable, Path(__file__).with_name("ruler.py"), tokenizer, _RULER_ROWS, *lengths)
        their_size, their_seconds = map(float, ruler.printed.split()[-2:])
        size, peer = text_bytes(out / "python"), their_size / their_seconds
        rates = [f"{size / own / 1e6:.0f} MB/s, {against(size / own / peer, 20)}" for own in (command.seconds, python)]
        rows.append([title, megabytes(size), f"{peer / 1e6:.1f} MB/s", *rates])
    print_table("Building archives. Goal: 20x RULER.", ["Tokens", "Text", "RULER", "Command", "Python"], rows)
