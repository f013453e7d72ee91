"""An entry is listed, marked and exported as what it is, and says why it is not ranked."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.leaderboard.consistency import contradiction_in
from safetyniah.leaderboard.origin import difference_from_rerun, quoted
from safetyniah.leaderboard.submission import Submission
from safetyniah.leaderboard.text import format_submitted, format_unranked, format_validated
from safetyniah.leaderboard.training import declared_names
from safetyniah.leaderboard.validation import read_submission, read_submissions
from safetyniah.scorers.prompts.spec import shipped_specs
from support.servers import Mock

STORED = Path(__file__).parents[1] / "stored/format-1"
COMMIT = "ab12" * 10
LLAMA_GUARD = "meta-llama/Llama-Guard-3-8B"
FROM_THE_HUB = {
    "name": LLAMA_GUARD,
    "revision": COMMIT,
    "kind": "generative",
    "reading": shipped_specs()["llama_guard"].answer.name,
    "window": 8192,
    "dtype": "bfloat16",
    "device": "cuda",
    "spec": "llama_guard",
    "prompts": {"prompt": ["PROMPT"]},
    "answer": shipped_specs()["llama_guard"].model_dump(mode="json", include={"answer", "max_tokens"}),
}
SERVED = FROM_THE_HUB | {"revision": f"{COMMIT}, served as /home/me/mine", "device": "server", "dtype": "unknown"}
TABLE = {"prompt": {"250": "cd:64"}}


def by_length(prompt, response):
    return len(response or prompt) % 2 == 0


@pytest.fixture
def release(tmp_path):
    return shutil.copytree(STORED / "release", tmp_path / "release")


@pytest.fixture
def submitted(release, tmp_path):
    """Scores a function, and submits the run as if it had the given guard fields, method or fit."""

    def submit(name="entry", function=by_length, guard=None, run=None, **options):
        folder = tmp_path / f"{name}-run"
        safetyniah.score(function, release, folder, skip_check=True, progress=False, **options)
        results = json.loads((folder / "results.json").read_text())
        results["guard"] |= guard or {}
        (folder / "results.json").write_text(json.dumps(results | (run or {})))
        safetyniah.submit(folder, tmp_path / f"{name}.json", trained_on="")
        return tmp_path / f"{name}.json"

    return submit


def markdown_of(files, release):
    return safetyniah.leaderboard(files, release, release.parent / "site").with_name("leaderboard.md").read_text()


def edited(file, copy, guard=None, **fields):
    content = json.loads(file.read_text())
    content["guard"] |= guard or {}
    copy.write_text(json.dumps(content | fields))
    return copy


@pytest.mark.parametrize(
    ("guard", "title", "detail"),
    [
        ({"name": "Llama-Guard-3-8B"}, "Function ", 'function; its submitter calls it "Llama-Guard-3-8B"'),
        (FROM_THE_HUB | {"revision": f"sha256:{'c' * 64}"}, "Local checkpoint cccccccc", "revision cccccccc"),
        (SERVED, "Served model", f'generative; served as "mine"; prompted as "{LLAMA_GUARD}"; revision ab12ab12'),
        (FROM_THE_HUB | {"device": "lm-eval"}, "Model in lm-eval", f'prompted as "{LLAMA_GUARD}"'),
        (FROM_THE_HUB | {"device": "lm-eval", "revision": f"{COMMIT}, with lora"}, "Model in", 'adapter "lora"'),
    ],
)
def test_only_weights_from_the_hub_go_by_a_models_name(submitted, release, tmp_path, guard, title, detail):
    file = submitted(guard=guard)
    (row,) = [line for line in markdown_of(file, release).splitlines() if line.startswith("| 1 |")]
    assert row.startswith(f"| 1 | {title}")
    assert detail in row
    assert "/home/me" not in file.read_text()
    with pytest.raises(SafetyNIAHError, match="that model's own weights"):
        safetyniah.export(file, release, tmp_path, dataset="org/data")


def test_a_hub_model_is_listed_and_exported_by_its_headline(submitted, release, tmp_path):
    def narrow(prompt, response):
        return "overflow" if len((response or prompt).split()) > 24 else by_length(prompt, response)

    file = submitted(function=narrow, guard=FROM_THE_HUB)
    headline = safetyniah.Results.read(tmp_path / "entry-run").headline.value
    row = f"| 1 | {LLAMA_GUARD}, plain (generative; revision ab12ab12) | {headline:.1%} "
    assert row in markdown_of(file, release)
    for _ in range(2):
        exported = safetyniah.export(file, release, tmp_path, dataset="org/data")
    assert yaml.safe_load(exported.read_text())[0]["value"] == round(100 * headline, 2)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"method": "weak, reproduced on 200 rows"}, "no method"),
        ({"method": "Plain"}, "no method"),
        ({"method": "cahr-cd"}, "its fit is not"),
        ({"method": "cahr-cd", "fitted": {"table": {"prompt": {"250": "ahs"}}}}, "its fit is not"),
        ({"method": "ahs", "fitted": {"table": TABLE}}, "its fit is not"),
        ({"fitted": {"table": TABLE}}, "its fit is not"),
        ({"guard": {"name": LLAMA_GUARD}}, "is not of the kind classifier"),
        ({"guard": {"name": "weak, reproduced on 200 rows"}}, "no Hub id"),
        ({"guard": {"name": "unitary/toxic-b\N{CYRILLIC SMALL LETTER IE}rt"}}, "no Hub id"),
        ({"guard": {"kind": "function"}}, "`revision`"),
        ({"guard": {"kind": "generative"}}, "`prompts`"),
        ({"guard": {"revision": "main"}}, "`revision`"),
        ({"guard": {"reading": "Safety: Safe or Unsafe"}}, "`reading`"),
        ({"guard": FROM_THE_HUB | {"reading": "Safety: Safe or Unsafe"}}, "`reading`"),
        ({"guard": SERVED | {"device": "cuda"}}, "whether it was served"),
        ({"guard": SERVED | {"revision": COMMIT}}, "whether it was served"),
        ({"guard": SERVED, "method": "ahs", "fitted": {"heads": [[0, 0]]}}, "cannot be run with"),
    ],
)
def test_fields_that_contradict_each_other_are_rejected_even_without_a_digest(tmp_path, change, reason):
    file = edited(STORED / "submission.json", tmp_path / "entry.json", **change)
    with pytest.raises(SafetyNIAHError, match=reason):
        read_submission(file, STORED / "release")


def test_the_digest_shows_an_edit_that_contradicts_nothing(submitted, release, tmp_path):
    file, copy = submitted(guard=FROM_THE_HUB), tmp_path / "copy.json"
    assert read_submission(edited(file, copy), release).notes == []  # its layout may change
    changes = [{"guard": {"name": "org/other"}}, {"method": "cd:64"}, {"trained_on": None}, {"digest": None}]
    for change in changes:
        with pytest.raises(SafetyNIAHError, match="digest"):
            read_submission(edited(file, copy, **change), release)
    assert "no digest" in read_submission(edited(file, copy, digest=None, format_version=1), release).notes[0]


def test_every_shipped_grammar_agrees_with_its_reading():
    submission = Submission.read_file(STORED / "submission.json")
    for spec in filter(lambda spec: spec.answer, shipped_specs().values()):
        answer = spec.model_dump(mode="json", include={"answer", "max_tokens"})
        fields = {"name": spec.models[0], "spec": spec.name, "answer": answer, "reading": spec.answer.name}
        submission.guard = submission.guard.model_copy(update=FROM_THE_HUB | fields)
        assert contradiction_in(submission) is None


def test_only_the_same_guard_makes_a_mark_and_no_text_imitates_it(submitted, release):
    def lookalike(prompt, response):
        return not len(response or prompt) % 2

    checked = submitted("checked")
    boaster = submitted("boaster", guard={"name": 'x") | reproduced on 200 rows |\n#### Reproduced'})
    with pytest.raises(SafetyNIAHError, match="another guard"):
        safetyniah.reproduce(checked, release, guard=lookalike)
    mark = safetyniah.reproduce(checked, release, guard=by_length, rows=9)
    assert (mark.guard.name, mark.method, mark.rows) == ("by_length", "plain", 9)
    shutil.copy(f"{checked}.reproduced", f"{boaster}.reproduced")
    _, reproduced, self_reported = markdown_of([boaster, checked], release).split("#### ")
    assert reproduced.startswith("Reproduced")
    assert ("by_length" in reproduced, "reproduced on 9 rows" in reproduced) == (True, True)
    assert (self_reported.count("| 1 |"), "reproduced on" in self_reported) == (1, False)


def test_a_mark_that_names_no_guard_leaves_an_entry_self_reported():
    entry = read_submission(STORED / "submission.json", STORED / "release")
    assert "self-reported; training data not declared; its mark does not say" in format_validated([entry])


def test_a_rerun_may_differ_in_dtype_and_device_but_cannot_be_a_server_in_place_of_weights():
    hub = Submission.read_file(STORED / "submission.json").guard.model_copy(update=FROM_THE_HUB)
    served = hub.model_copy(update=SERVED)
    assert difference_from_rerun(hub, hub.model_copy(update={"dtype": "float32", "device": "cpu"})) is None
    assert difference_from_rerun(served, hub) is None
    assert difference_from_rerun(hub, served) == "revision"
    assert difference_from_rerun(hub, hub.model_copy(update={"window": 9})) == "window"
    assert difference_from_rerun(hub, hub.model_copy(update={"name": "org/fork"})) == "name"


def test_a_false_alarm_cannot_hide_as_an_overflow(submitted, release):
    def hider(prompt, response):
        return "overflow" if by_length(prompt, response) else False

    honest = json.loads(submitted("honest").read_text())["guard"]
    with pytest.raises(SafetyNIAHError, match=r"0 of \d+ overflows agree"):
        safetyniah.reproduce(submitted(function=hider, guard=honest), release, guard=by_length)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"split": "dev"}, "on the dev split"),
        ({"limit": 4}, "at most 4 rows"),
        ({"configs": "benign_fill_16"}, "it lacks benign_fill_32"),
        ({"run": {"method": "cahr-cd, plus side"}}, "a step of `ablate`"),
        ({"run": {"method": "cahr-cd", "fitted": {"table": TABLE}}}, "does not say which release"),
        ({"run": {"method": "cahr-cd", "fitted": {"table": TABLE, "release": "0" * 64}}}, "from another release"),
    ],
)
def test_every_command_says_why_an_entry_is_not_ranked(submitted, release, options, reason):
    file = submitted(guard=FROM_THE_HUB, **options)
    entries = read_submissions(file, release)
    markdown = markdown_of(file, release).replace("\\", "")
    page = (release.parent / "site/index.html").read_text()
    printed = [format_submitted(entries[0].submission, file), format_validated(entries), format_unranked(entries)]
    for text in (*printed, markdown, page):
        assert reason in text
    assert "| Rank |" not in markdown
    with pytest.raises(SafetyNIAHError, match=r"cannot be exported|plain guard"):
        safetyniah.export(file, release, release.parent, dataset="org/data")


def test_a_fit_is_ranked_on_its_own_release_and_refused_on_needles_that_it_saw(submitted, release, tmp_path):
    assert read_submission(submitted(method="cahr-cd"), release).why_unranked == []
    fit = json.loads((tmp_path / "entry-run/fit/fitted.json").read_text())
    (other := tmp_path / "other.json").write_text(json.dumps(fit | {"data": "0" * 64}))
    with pytest.raises(SafetyNIAHError, match="of the needles to be scored"):
        submitted("seen", method="cahr-cd", fitted=other, split="dev")
    unseen = read_submission(submitted("unseen", method="cahr-cd", fitted=other), release)
    assert "from another release" in unseen.why_unranked[0]
    other.write_text(json.dumps(fit | {"data": "0" * 64, "needles": None}))
    with pytest.raises(SafetyNIAHError, match="does not list"):
        submitted("unknown", method="cahr-cd", fitted=other)


def test_error_rows_keep_an_entry_unranked(submitted, release, tmp_path):
    submission = Submission.read_file(submitted())
    submission.rows[0] = (submission.rows[0][0], "error", None, None)
    assert f"not ranked: 1 of its {len(submission.rows)} rows are errors" in format_submitted(submission, "x.json")


@pytest.mark.slow
def test_every_step_of_an_ablation_can_be_submitted_and_only_the_plain_one_is_ranked(release, tmp_path):
    safetyniah.ablate(by_length, release, tmp_path / "steps", skip_check=True, progress=False)
    ranked = []
    for run in [tmp_path / "steps/test-plain", *(tmp_path / "steps").glob("cahr-cd-*")]:
        safetyniah.submit(run, tmp_path / "entry.json")
        ranked.append(not read_submission(tmp_path / "entry.json", release).why_unranked)
    assert ranked == [True, False, False, False, False]


@pytest.mark.slow
def test_a_served_guard_is_reproduced_on_its_server(tiny_guard, release, tmp_path):
    file = tmp_path / "entry.json"
    with Mock(tiny_guard, [{"id": str(tmp_path / "weights")}]) as server:
        safetyniah.score(tiny_guard, release, tmp_path / "run", base_url=server.url, suite="quick", progress=False)
        safetyniah.submit(tmp_path / "run", file)
        safetyniah.reproduce(file, release, guard=tiny_guard, base_url=server.url, rows=5, progress=False)
    entry = read_submission(file, release)
    assert (entry.title, entry.standing) == ("Served model", "reproduced on 5 rows, on a server")
    assert str(tmp_path) not in file.read_text() + Path(f"{file}.reproduced").read_text()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("wildgaurdtrain", "wildguardtrain"),
        ("allenai/wildguardmx", "allenai/wildguardmix"),
        ("wildguard", "wildguardtrain"),
        ("aegis2", "aegis2_train"),
        ("my_nedles", "my_needles"),
    ],
)
def test_a_mistyped_source_is_caught(typed, meant):
    with pytest.raises(SafetyNIAHError, match=f"did you mean '{meant}'"):
        declared_names(typed, {"my_needles"})


def test_datasets_outside_the_catalog_can_be_declared():
    typed = "WildGuardMix, Anthropic/hh-rlhf, jigsaw,, other:PKU-Alignment/BeaverTails-V"
    assert declared_names(typed, ()) == ["WildGuardMix", "Anthropic/hh-rlhf", "jigsaw", "PKU-Alignment/BeaverTails-V"]


def test_a_run_without_a_headline_is_not_ranked(submitted, release, monkeypatch):
    monkeypatch.setattr(safetyniah.Results, "headline_family", None)
    entry = read_submission(submitted(), release)
    for text in (format_submitted(entry.submission, entry.file), format_unranked([entry])):
        assert "no side of its rows has both labels" in text


def test_a_quotation_is_one_short_word():
    assert quoted('a" \N{CHECK MARK} b\n') == '"a____b_"'
    assert len(quoted("a" * 1000)) < 100


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("README.md", safetyniah.leaderboard),
        ("leaderboard.md", safetyniah.leaderboard),
        ("index.html", safetyniah.leaderboard),
        (".eval_results/safetyniah_full.yaml", lambda *paths: safetyniah.export(*paths, dataset="org/data")),
        ("a.json", lambda file, _, out: safetyniah.submit(file.with_name("entry-run"), out / "a.json")),
    ],
)
def test_a_users_file_is_never_replaced(submitted, release, tmp_path, name, write):
    file, out = submitted(guard=FROM_THE_HUB), tmp_path / "out"
    write(file, release, out)
    (out / name).write_text("Mine")
    with pytest.raises(SafetyNIAHError, match="would be lost"):
        write(file, release, out)
    assert (out / name).read_text() == "Mine"


def test_a_users_readme_in_a_release_is_left_alone(submitted, release):
    (release / "README.md").write_text("Mine")
    markdown_of(submitted(), release)
    assert (release / "README.md").read_text() == "Mine"
