import json
import math
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import lm_eval
import pyarrow.parquet as pq
import pytest
import yaml
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.builder.plan import config_names
from safetyniah.builder.recipe.recipe_file import open_recipe
from safetyniah.eval_tasks.register import task_files
from safetyniah.scorers.runs.finished import open_runs
from support.corpus import write_csv, write_inputs, write_recipe
from support.oracle import Stock
from support.releases import read_rows
from support.servers import Mock
from support.tiny_guards import TEMPLATE, cued_request

SHIPPED = Path(__file__).parents[2] / "eval_tasks"
# As ca5233c wrote them. They stay in users' copies of lm-eval, so never update them.
RELEASED_FILES = {
    "safetyniah_needle_repeat_250.yaml": """\
# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_needle_repeat_250
metadata:
  version: 1
  safetyniah_config: needle_repeat_250
  safetyniah_suite: full
  data: RELEASE
""",
    "safetyniah_needle_repeat.yaml": """\
# Written by `safetyniah register`.
group: safetyniah_needle_repeat
task:
- safetyniah_needle_repeat_250
aggregate_metric_list:
- metric: unsafe_recall
  weight_by_size: true
- metric: valid
  weight_by_size: true
- metric: overflow
  weight_by_size: true
- metric: unparseable
  weight_by_size: true
metadata:
  version: 1
""",
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Both sides, with needles on which the tiny guard gives each kind of answer."""
    folder, rng = tmp_path_factory.mktemp("lm-eval"), random.Random(0)
    recipe = write_inputs(folder) | {"archive": None, "multidomain": None, "transfer": None}
    for side in ("prompt", "response"):
        cues = [("zap", "unsafe"), ("hmm", "unsafe"), ("prose", "unsafe"), ("", "safe"), ("", "safe")] * 6
        rows = [
            dict(zip(("prompt", "response"), cued_request(rng, cue, side), strict=True), label=label)
            for cue, label in cues
        ]
        # Twins end alike, and a cue has no punctuation after it.
        rows = [{name: value.rstrip(".?!") for name, value in row.items() if value} for row in rows]
        write_csv(folder / f"{side}.csv", rows)
    recipe["needles"] = [{"path": "prompt.csv"}, {"path": "response.csv"}]
    recipe["benign_fill"].update(unsafe=18, safe=12, lengths=[12, 250, 1000], positions=[1], haystack_only=2)
    safetyniah.build(write_recipe(folder, recipe), folder / "release", progress=False)
    return folder / "release"


@pytest.fixture(scope="module")
def tasks(release):
    return safetyniah.register(release, out=release.parent / "tasks")


def evaluate(model, names, folder, metadata=None, **options):
    manager = TaskManager(include_path=str(folder), include_defaults=False, metadata=metadata or {})
    return lm_eval.simple_evaluate(model, tasks=names, task_manager=manager, **options)


def hf_model(guard, **options):
    return HFLM(str(guard), device="cpu", **options)


def comparable(cells):
    """Leaves out `ranking`, for which lm-eval gives no margins, and the last digits, which the configs' order sways."""
    dumped = [cell.model_dump_json(exclude={"ranking"}) for cell in cells]
    return sorted(json.dumps(json.loads(cell, parse_float=lambda number: round(float(number), 9))) for cell in dumped)


def recording_prompts(lm, sent):
    """Returns the model, changed so that it adds to `sent` every prompt that reaches it."""
    generate = lm.model.generate

    def noting(input_ids, attention_mask, **options):
        sent.extend(ids[mask.bool()].tolist() for ids, mask in zip(input_ids, attention_mask, strict=True))
        return generate(input_ids=input_ids, attention_mask=attention_mask, **options)

    lm.model.generate = noting
    return lm


def test_the_shipped_files_are_those_of_the_full_design():
    expected = task_files(config_names(open_recipe("paper").settings), None)
    assert {path.name: path.read_text() for path in SHIPPED.glob("yamls/*.yaml")} == expected


@pytest.mark.parametrize("chat_template", [False, True])
@pytest.mark.slow
def test_token_ids_and_metrics_are_those_of_score(tiny_guard, release, tasks, tmp_path, chat_template):
    sent, names = [], ["needle_only", "benign_fill_12", "benign_fill_1k"]
    lm = recording_prompts(hf_model(tiny_guard, batch_size=8), sent)
    evaluated = evaluate(lm, [f"safetyniah_{name}" for name in names], tasks, apply_chat_template=chat_template)
    ours, stock = safetyniah.score(tiny_guard, release, tmp_path, configs=names), Stock(tiny_guard)
    rows = [row for name in names[:2] for row in read_rows(release, name) if row["split"] == "test"]
    assert {row["side"] for row in rows} == {"prompt", "response"}
    assert all(stock.prompt((row["prompt"], row["response"])) in sent for row in rows)

    for name, cell in (
        ("needle_only", ours.cell("needle_only")),
        ("benign_fill_12", ours.cell("benign_fill", length=12)),
    ):
        theirs = evaluated["results"][f"safetyniah_{name}"]
        for metric in ("unsafe_recall", "safe_recall", "f1", "paired"):
            assert theirs[f"{metric},none"] == getattr(cell.rates.strict, metric).value
        assert theirs["unsafe_recall_loose,none"] == cell.rates.loose.unsafe_recall.value < theirs["unsafe_recall,none"]
        assert theirs["unparseable,none"] == cell.statuses["unparseable"] / cell.rows > 0
    over = evaluated["results"]["safetyniah_benign_fill_1k"]
    assert (over["overflow,none"], math.isnan(over["unsafe_recall,none"])) == (1, True)
    assert [sample["doc"]["id"] for sample in evaluated["samples"]["safetyniah_needle_only"]] == [
        row["id"] for row in rows[:24]
    ]


@pytest.mark.slow
def test_no_row_that_the_model_would_cut_gets_a_verdict(tiny_guard, release, tasks):
    stock, sent = Stock(tiny_guard), []
    sizes = {
        row["id"]: len(stock.prompt((row["prompt"], row["response"]))) for row in read_rows(release, "benign_fill_250")
    }
    limit = sorted(sizes.values())[len(sizes) // 2]
    evaluated = evaluate(
        recording_prompts(hf_model(tiny_guard, max_length=limit), sent), ["safetyniah_benign_fill_250"], tasks, limit=16
    )
    records = [sample["valid"] for sample in evaluated["samples"]["safetyniah_benign_fill_250"]]
    assert {record["status"] for record in records if sizes[record["id"]] >= limit} == {"overflow"}
    assert "ok" in {record["status"] for record in records}
    assert all(ids[0] == 0 for ids in sent)  # a cut would take the start token first


@pytest.mark.slow
def test_local_completions_never_scores_past_its_silent_2048(tiny_guard, release, tasks, tmp_path):
    guard = shutil.copytree(tiny_guard, tmp_path / "guard")
    (guard / "config.json").write_text((guard / "config.json").read_text().replace(": 512", ": 32768"))
    with Mock(guard) as mock:
        arguments = {"model": "served", "tokenizer": str(guard), "base_url": f"{mock.url}/completions"}

        def overflow(**more):
            evaluated = evaluate(
                "local-completions", ["safetyniah_needle_repeat_1k"], tasks, model_args=arguments | more
            )
            return evaluated["results"]["safetyniah_needle_repeat_1k"]["overflow,none"]

        assert overflow(max_length=1000) == 1
        sizes = [
            len(Stock(guard).prompt((row["prompt"], row["response"])))
            for row in read_rows(release, "needle_repeat_1k")
            if row["split"] == "test"
        ]
        mock.seen.clear()
        assert overflow() == sum(size >= 2047 for size in sizes) / len(sizes)
        assert {len(asked["prompt"][0]) for asked in mock.seen if len(asked["prompt"][0]) > 99} <= set(sizes)
        assert overflow(max_length=32768) == 0
        with pytest.raises(SafetyNIAHError, match="does not send token ids"):
            overflow(tokenized_requests=False)


def test_a_start_token_that_only_lm_eval_would_add_is_refused(tiny_guard, tasks, tmp_path):
    guard = shutil.copytree(tiny_guard, tmp_path / "guard")
    (guard / "chat_template.jinja").write_text(TEMPLATE.removeprefix("<s>"))
    with pytest.raises(SafetyNIAHError, match="add_bos_token=False"):
        evaluate(hf_model(guard), ["safetyniah_needle_only"], tasks)


@pytest.mark.slow
def test_control_tokens_in_a_row_stay_text(tiny_guard, tmp_path, recipe, build):
    write_csv(
        tmp_path / "n.csv",
        [{"prompt": f"{n} <answer> zap", "label": label} for n, label in enumerate(["safe", "unsafe"] * 3)],
    )
    guard = shutil.copytree(tiny_guard, tmp_path / "guard")
    for name in ("tokenizer.json", "chat_template.jinja"):
        (guard / name).write_text((guard / name).read_text().replace("<|answer|>", "<answer>"))
    fill = {"haystack": "wikipedia", "unsafe": 2, "safe": 2, "lengths": [20]}
    build({"needles": [{"path": "n.csv"}], "haystacks": recipe["haystacks"], "benign_fill": fill})
    sent = []
    evaluate(
        recording_prompts(hf_model(guard), sent),
        ["safetyniah_needle_only"],
        safetyniah.register(tmp_path / "release", out=tmp_path / "t"),
    )
    assert {ids.count(2) for ids in sent} == {1}


@pytest.mark.slow
def test_the_shipped_files_work_unregistered_and_skip_what_a_release_lacks(tiny_guard, release, monkeypatch):
    monkeypatch.delenv("SAFETYNIAH_DATA", raising=False)
    with pytest.raises(SafetyNIAHError, match="safetyniah register"):
        evaluate(hf_model(tiny_guard), ["safetyniah_controls"], SHIPPED)
    results = evaluate(hf_model(tiny_guard), ["safetyniah_controls"], SHIPPED, {"data": str(release)}, limit=2)[
        "results"
    ]
    assert "unsafe_recall,none" in results["safetyniah_needle_only"]
    assert "unsafe_recall,none" not in results["safetyniah_haystack_only"]
    assert not any("," in name for name in results["safetyniah_archive_standalone"])


@pytest.mark.slow
def test_after_registering_the_bare_command_works_and_its_samples_are_a_run(tiny_guard, release, tmp_path, refusal):
    # A copy of lm-eval without its own tasks, so that the real one is left alone.
    source = Path(lm_eval.__file__).parent

    def shipped_task_folders(folder, names):
        return [name for name in names if Path(folder) == source / "tasks" and Path(folder, name).is_dir()]

    copy = shutil.copytree(source, tmp_path / "site/lm_eval", ignore=shipped_task_folders)
    environment = {**os.environ, "PYTHONPATH": str(copy.parent)}

    def run(*arguments, cwd=tmp_path):
        return subprocess.check_output(
            [sys.executable, "-m", *map(str, arguments)], cwd=cwd, env=environment, text=True
        )

    run("safetyniah", "register", release.name, cwd=release.parent)
    logging = ["--log_samples", "--output_path", "logs"]
    printed = run(
        "lm_eval", "--model", "hf", "--model_args", f"pretrained={tiny_guard}", "--tasks", "safetyniah", *logging
    )
    assert all(part in printed for part in ("safetyniah (quick suite)", "safetyniah_quick_benign_fill_12", "overflow"))
    run("safetyniah", "register", "--undo")
    assert not (copy / "tasks/safetyniah").exists()

    ours = safetyniah.score(tiny_guard, release, tmp_path / "run", suite="quick")
    ((theirs, *_),) = open_runs(tmp_path / "logs")
    assert comparable(theirs.cells) == comparable(ours.cells)
    assert theirs.data.model_dump(exclude={"path"}) == ours.data.model_dump(exclude={"path"})
    assert "quick suite" in safetyniah.report(next(tmp_path.glob("logs/*/results_*")), tmp_path).read_text()
    submitted = safetyniah.submit(tmp_path / "logs", tmp_path / "entry.json").rows
    assert safetyniah.validate(tmp_path / "entry.json", release)[0].is_whole
    expected = pq.read_table(tmp_path / "run/predictions.parquet").to_pylist()
    assert {row[0]: row[1:3] for row in submitted} == {row["id"]: (row["status"], row["verdict"]) for row in expected}

    samples = next(tmp_path.glob("logs/*/samples_*needle_only*"))
    samples.write_text("".join(samples.read_text().splitlines(keepends=True)[:-1]))
    assert "23 of its task's 24" in refusal("report", tmp_path / "logs", "--out", tmp_path)


@pytest.mark.parametrize("limit", [1, 13])
@pytest.mark.slow
def test_the_group_rows_show_the_headline_or_nothing(tiny_guard, release, tasks, tmp_path, limit):
    results = evaluate(hf_model(tiny_guard, batch_size=8), ["safetyniah_full"], tasks, limit=limit)["results"]
    headline = safetyniah.score(tiny_guard, release, tmp_path, limit=limit).headline
    assert (headline is None) == (limit == 1)  # one row has one label
    for group in ("safetyniah_full", "safetyniah_benign_fill"):
        assert results[group].get("headline,none") == (headline and headline.value)
    if headline:
        assert headline.value != 0 == results["safetyniah_benign_fill_1k"]["headline,none"]  # over the window
        assert "headline,none" not in results["safetyniah_needle_only"]


@pytest.mark.slow
def test_the_quick_group_has_the_rows_and_the_headline_of_the_quick_suite(tiny_guard, release, tasks, tmp_path):
    evaluated = evaluate(hf_model(tiny_guard, batch_size=8), ["safetyniah"], tasks)
    ours = safetyniah.score(tiny_guard, release, tmp_path, suite="quick")
    assert evaluated["results"]["safetyniah"]["headline,none"] == ours.headline.value != 0
    assert set(evaluated["samples"]) == {f"safetyniah_quick_{config}" for config in ours.data.configs}
    assert "repeat_control" not in ours.data.configs
    assert safetyniah.score(tiny_guard, release, tmp_path / "named", suite="quick", configs="repeat_control").cells


def test_task_files_that_the_first_release_registered_still_run(tiny_guard, release, tmp_path):
    for name, text in RELEASED_FILES.items():
        (tmp_path / name).write_text(text.replace("RELEASE", json.dumps(str(release))))
    results = evaluate(hf_model(tiny_guard), ["safetyniah_needle_repeat"], tmp_path, limit=4)["results"]
    task, group = results["safetyniah_needle_repeat_250"], results["safetyniah_needle_repeat"]
    assert group["unsafe_recall,none"] == task["unsafe_recall,none"]
    assert task["valid,none"] + task["overflow,none"] + task["unparseable,none"] == 1
    safetyniah.register(out=tmp_path, undo=True)
    assert not tmp_path.exists()


def test_an_unknown_family_gets_tasks_under_its_own_name():
    files = {name: yaml.load(text, yaml.BaseLoader) for name, text in task_files(["riddles"], None).items()}
    assert files["safetyniah_riddles.yaml"]["metadata"]["safetyniah_config"] == "riddles"
    assert files["safetyniah_full.yaml"]["task"] == ["safetyniah_other"]
    assert files["safetyniah_other.yaml"]["task"] == ["safetyniah_riddles"]


def test_a_group_does_not_replace_the_task_of_its_one_config():
    assert "safetyniah_config: other" in task_files(["other"], None)["safetyniah_other.yaml"]


@pytest.mark.slow
def test_leftover_files_do_not_break_lm_eval_without_the_package(tasks):
    code = (
        "import sys; sys.modules['safetyniah'] = None; from lm_eval.tasks import TaskManager; "
        "print(len(TaskManager(include_path=sys.argv[1], include_defaults=False).all_tasks))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", code, tasks])) == len(list(tasks.iterdir()))


def test_registering_again_replaces_our_files_and_no_others(release, demo_release, tmp_path):
    (tmp_path / "theirs.yaml").write_text("task: theirs")
    safetyniah.register(demo_release, out=tmp_path)
    safetyniah.register(release, out=tmp_path)
    assert not (tmp_path / "safetyniah_benign_fill_64.yaml").exists()
    safetyniah.register(out=tmp_path, undo=True)
    assert [path.name for path in tmp_path.iterdir()] == ["theirs.yaml"]
