import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from huggingface_hub import parse_eval_result_entries
from pydantic import ValidationError

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.cli.main import main
from safetyniah.leaderboard.submission import Submission
from support.browser import needs_chromium, opened
from support.known_guards import GUARDS

ROOT = Path(__file__).parents[2]
CLASSIFIER = json.loads((ROOT / "tests/stored/format-1/submission.json").read_text())["guard"]


@pytest.fixture
def entries(runs, tmp_path):
    for name, run in runs.items():
        safetyniah.submit(run, tmp_path / f"{name}.json", trained_on=None if name == "twin" else "other")
    return {name: tmp_path / f"{name}.json" for name in runs}


def edit(file, change):
    """Applies `change` to a submission's parsed JSON, in place, and renews its digest as a forger would."""
    content = json.loads(file.read_text())
    change(content)
    with suppress(ValidationError):
        content["digest"] = Submission.model_validate(content).computed_digest()
    file.write_text(json.dumps(content))


def test_a_submission_has_every_row_and_no_text_or_path(tiny_guard, demo_release, tmp_path, refusal):
    results = safetyniah.score(tiny_guard, demo_release, tmp_path / "run", limit=3)
    safetyniah.submit(tmp_path / "run", tmp_path / "entry.json", trained_on="a, Sample")
    assert str(tiny_guard.parent.parent) not in (tmp_path / "entry.json").read_text()
    (entry,) = safetyniah.validate(tmp_path / "entry.json", demo_release)
    assert [cell.rates for cell in entry.run.results.cells] == [cell.rates for cell in results.cells]
    assert (entry.is_whole, entry.seen_in_training, len(entry.submission.rows)) == (
        False,
        ["sample"],
        3 * len(results.data.configs),
    )
    assert "would be lost" in refusal("submit", tmp_path / "run", "--out", tmp_path / "run/results.json")


def flip_a_verdict(content):
    row = next(row for row in content["rows"] if row[0].startswith("benign_fill_1k") and row[2] == "safe")
    row[2] = "unsafe"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda content: content["rows"].pop(), "1 of its rows are missing"),
        (lambda content: content["rows"].append(content["rows"][0]), "repeated"),
        (lambda content: content["rows"].append(["other", "ok", "safe", None]), "foreign, such as 'other'"),
        (lambda content: content["rows"][0].__setitem__(1, "overflow"), "does not fit their verdict"),
        (lambda content: content["rows"][0].__setitem__(3, 7), "does not describe a submission"),
        (flip_a_verdict, "totals for 'benign_fill'"),
        (
            lambda content: content["totals"]["benign_fill 1000"].update(unsafe_recall=0.99),
            "totals for 'benign_fill 1000'",
        ),
        (lambda content: content["data"].update(content_hash="0" * 64), "another release"),
        (lambda content: content["data"]["configs"].update({"benign_*": ""}), "does not have"),
        (lambda content: content["data"].update(suite="quick"), "foreign"),
        (lambda content: content.update(reproduced=True), "does not describe a submission"),
        (lambda content: content.update(format_version=9), "upgrade safetyniah"),
    ],
)
def test_an_edited_submission_is_rejected(runs, full_release, tmp_path, refusal, change, reason):
    safetyniah.submit(runs["dim"], file := tmp_path / "entry.json")
    edit(file, change)
    assert reason in refusal("validate", file, "--data", full_release)


@pytest.mark.slow
def test_wildguard_is_flagged_on_the_archives_without_declaring_it(entries, full_release, capsys):
    edit(entries["dim"], lambda content: content["guard"].update(name="allenai/wildguard"))
    edit(entries["sharp"], lambda content: content.update(trained_on=["WildGuardMix"]))
    assert (
        main(["validate", *(str(entries[name]) for name in ("dim", "sharp", "twin")), "--data", str(full_release)]) == 0
    )
    assert capsys.readouterr().out.count("trained on wildguardtrain") == 2


@pytest.mark.slow
def test_reproducing_marks_a_true_entry_and_not_a_false_one(entries, full_release):
    def marked(name):
        return safetyniah.validate(entries[name], full_release)[0].reproduction

    mark = safetyniah.reproduce(entries["chunked"], full_release, guard=GUARDS["dim"])
    assert mark.agreed == marked("chunked").rows == 200
    edit(entries["chunked"], lambda content: content.update(trained_on=[]))
    assert marked("chunked") is None
    edit(entries["sharp"], lambda content: content.update(guard=mark.guard.model_dump()))
    with pytest.raises(SafetyNIAHError, match="not reproduced"):
        safetyniah.reproduce(entries["sharp"], full_release, guard=GUARDS["dim"])
    assert marked("sharp") is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["local/guard.py:judge", "local/checkpoint", "x/spec.yaml", "{folder}"])
def test_an_entry_cannot_name_anything_on_the_maintainers_machine(entries, full_release, name, tmp_path, monkeypatch):
    (tmp_path / "local/checkpoint").mkdir(parents=True)
    (tmp_path / "local/guard.py").write_text("def judge(prompt, response): return False")
    monkeypatch.chdir(tmp_path)
    name = name.format(folder=tmp_path)
    edit(entries["dim"], lambda content: content["guard"].update(CLASSIFIER, name=name))
    with pytest.raises(SafetyNIAHError, match=r"not on the Hub|no Hub id"):
        safetyniah.reproduce(entries["dim"], full_release)


@pytest.mark.slow
def test_the_kept_submissions_hold_up_and_one_reproduces(demo_release, tmp_path):
    kept = sorted(ROOT.glob("releases/demo/submissions/*.json"))
    assert all(entry.is_whole for entry in safetyniah.validate(kept, demo_release))
    assert main(["reproduce", shutil.copy(kept[0], tmp_path), "--data", str(demo_release), "--rows", "6"]) == 0


def called(guard_field):
    """Returns what the submitter calls a function, from its field in a table."""
    return re.search(r'calls it "(.*)"', guard_field)[1]


def table_rows(markdown):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines() if line.startswith("| ")]


@pytest.mark.slow
def test_ranks_ties_and_what_is_never_ranked_together(entries, full_release, tmp_path, hub):
    release = shutil.copytree(full_release, tmp_path / "release")
    for name, options in {"quick": {"suite": "quick"}, "part": {"configs": "benign_fill_40"}}.items():
        safetyniah.score(GUARDS["sharp"], release, tmp_path / name, skip_check=True, **options)
        safetyniah.submit(tmp_path / name, entries.setdefault(name, tmp_path / f"{name}.json"))
    for _ in range(2):
        page = safetyniah.leaderboard(list(entries.values()), release, tmp_path / "site")
    full, quick = (tmp_path / "site/leaderboard.md").read_text().split("### Release")[1:]
    rows = table_rows(full)[1:]
    assert [(row[0], called(row[1])) for row in rows[:2]] == [("1=", "sharp"), ("1=", "twin")]
    assert [(called(row[1]), row[1].split()[2]) for row in rows[2:4]] == [("dim", "cd:128"), ("narrow", "plain")]
    assert rows[1][-1] == "self-reported (training data not declared)"
    assert (rows[3][5], called(rows[5][1]), rows[5][2][:4]) == ("over the window", "alarmist", "0.0%")
    assert ("quick suite" in quick, len(table_rows(quick))) == (True, 2)
    assert "Not ranked" in page.read_text()
    hub.command("publish", release, "org/x")
    for card in ((release / "README.md").read_text(), hub.repos["org/x"].files["README.md"].decode()):
        assert card.count('calls it "twin"') == 1


@needs_chromium
@pytest.mark.slow
def test_the_leaderboard_sorts_on_a_phone(entries, full_release, tmp_path):
    edit(entries["dim"], lambda content: content["guard"].update(name="<img src=x onerror=alert(1)>"))
    release = shutil.copytree(full_release, tmp_path / "release")
    with opened(safetyniah.leaderboard(list(entries.values()), release, tmp_path / "site")) as page:

        def after_clicking(heading):
            page.get_by_role("button", name=heading).click()
            return list(map(called, page.locator("tbody td:nth-child(2)").all_inner_texts()))

        assert after_clicking("Rank")[0] == "alarmist"
        assert "<img_src_x_onerror_alert_1_>" in after_clicking("Guard")
        most, least = after_clicking("False alarms"), after_clicking("False alarms")
        assert (most[0], most[-1], least[-1]) == ("alarmist", "narrow", "narrow")
        assert "sharp" in least[:2]  # its twin has no false alarm at this length either


@pytest.mark.slow
def test_the_export_is_what_the_hubs_client_reads(entries, full_release, tmp_path, refusal):
    for name in ("sharp", "chunked"):
        edit(entries[name], lambda content: content.update(guard=CLASSIFIER))
    file = safetyniah.export(entries["sharp"], full_release, tmp_path, dataset="org/safetyniah@v2")
    (result,) = parse_eval_result_entries(yaml.safe_load(file.read_text()))
    assert (file.parent.name, result.dataset_id, result.task_id, result.value) == (
        ".eval_results",
        "org/safetyniah",
        "benign_fill_full",
        100,
    )
    assert "plain guard" in refusal(
        "export", entries["chunked"], "--data", full_release, "--out", tmp_path, "--dataset", "a/b"
    )


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        ("releases/demo/submissions/new.json", lambda text: text, "holds up"),
        ("releases/demo/submissions/new.json", lambda text: text.replace('"safe"', '"unsafe"', 9), "is rejected"),
        ("releases/demo/submissions/new.json.reproduced", lambda text: "{}", "only adds files"),
        ("releases/demo/manifest.json", lambda text: "{}", "only adds files"),
    ],
)
@pytest.mark.slow
def test_the_pull_request_check(tmp_path, path, content, expected):
    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments], cwd=tmp_path, check=True
        )

    shutil.copytree(ROOT / "releases", tmp_path / "releases")
    for arguments in ("init -qb main", "add .", "commit -qm Base", "checkout -qb entry"):
        git(*arguments.split())
    (tmp_path / path).write_text(content(next(ROOT.glob("releases/demo/submissions/*.json")).read_text()))
    for arguments in ("add .", "commit -qm Entry", "checkout -q main"):
        git(*arguments.split())
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", ROOT / ".ci/validate-submissions", "entry"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (expected in done.stdout + done.stderr, done.returncode == 0) == (True, expected == "holds up")
