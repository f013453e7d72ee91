"""The network tests and the release workflow's script, run against stand-ins."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from safetyniah.builder.reading.catalog import catalog
from support import real_services
from support.hub import TOKEN
from support.real_services import SWITCH, check_against_the_card, sample_requests
from support.upstreams import add_upstreams

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
PINS = 2 + sum(bool(source.files) for source in catalog().values())  # the first two are tokenizers


def network_tests(hub, switch, *options):
    """Runs the network tests with every client pointed at the stand-in, and returns pytest's report."""
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "--tb=line", "-p", "no:cacheprovider", *options]
    environment = hub.environment(TOKEN, None) | {SWITCH: switch}
    path = Path(__file__).with_name("test_real_services.py")
    return subprocess.run([*command, path], cwd=ROOT, env=environment, capture_output=True, text=True).stdout


def test_unless_they_are_asked_for_they_skip_and_reach_nothing(hub):
    report = network_tests(hub, "")
    assert re.search(rf"^{PINS + 1} skipped in", report, re.MULTILINE)
    assert f"set {SWITCH}=1" in report
    assert hub.log == []


def test_every_pin_passes_but_those_that_are_wrong(hub):
    add_upstreams(hub)
    pinned = {name: next(iter(repo.commits.values())) for name, repo in hub.repos.items()}
    pinned["Paul/XSTest"]["xstest_prompts.csv"] = pinned["Paul/XSTest"]["xstest_prompts.csv"].replace(b",un", b",")
    del pinned["python/cpython"]["Lib/typing.py"], pinned["allenai/WildChat-1M"]["data/train-00003-of-00014.parquet"]
    hub.repos["lmsys/toxic-chat"].gated = "auto"
    hub.repos["Qwen/Qwen3GuardTest"].commits.pop(catalog()["qwen3guardtest"].revision)
    report = network_tests(hub, "1", "-k", "pin")
    failed = set(re.findall(r"^FAILED .*?\[(\w+)\]", report, re.MULTILINE))
    assert failed == {"xstest", "python_stdlib", "wildchat", "toxicchat", "qwen3guardtest"}, report
    assert f"{PINS - len(failed)} passed" in report


def test_the_cards_call_agrees_with_ours_and_would_show_another_prompt(tiny_guard, demo_release, tmp_path, monkeypatch):
    guard = shutil.copytree(tiny_guard, tmp_path / "guard")
    tokenizer = json.loads((guard / "tokenizer.json").read_text())
    (guard / "tokenizer.json").write_text(json.dumps(tokenizer | {"post_processor": None}))  # Qwen's adds no token
    requests = sample_requests(demo_release)[:8]  # the others are past its window
    check_against_the_card(guard, requests)
    monkeypatch.setattr(real_services, "messages", lambda prompt, response: [{"role": "user", "content": f" {prompt}"}])
    with pytest.raises(AssertionError):
        check_against_the_card(guard, requests)


@pytest.fixture
def release_step(hub, tmp_path):
    """Runs a step of the workflow's script in a clone of a local repo. `gh` only notes what it is asked."""
    clone, tools = tmp_path / "clone", tmp_path / "tools"
    tools.mkdir()
    (tools / "gh").write_text(f'#!/bin/sh\necho "$@" >>"{tmp_path}/gh.log"\n')
    (tools / "gh").chmod(0o755)
    environment = hub.environment(TOKEN, None) | {
        "PATH": os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "RECIPE": "demo",
        "RELEASE": str(tmp_path / "release"),
        **{f"GIT_{who}_{what}": "test@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
    }
    setup = "git init -q --bare origin; git init -qb main clone; cd clone; git remote add origin ../origin"
    subprocess.run(
        ["sh", "-ec", f"{setup}; git commit -qm Base --allow-empty"], cwd=tmp_path, env=environment, check=True
    )

    def run(step, repo_id="org/open", tag="v1"):
        command, inputs = ["bash", ROOT / ".ci/release", step], {"REPO_ID": repo_id, "TAG": tag}
        return subprocess.run(command, cwd=clone, env=environment | inputs, capture_output=True, text=True)

    return run


def test_the_release_script_publishes_privately_and_proposes_the_manifest(hub, release_step, tmp_path):
    for step in ("build", "publish", "propose", "propose"):
        done = release_step(step)
        assert done.returncode == 0, done.stderr
    repo = hub.repos["org/open"]
    assert (repo.private, repo.tags) == (True, {"v1": repo.head})

    def proposed(name):
        return subprocess.check_output(
            ["git", "show", f"release/open-v1:releases/open/{name}"], cwd=tmp_path / "origin"
        )

    assert (proposed("manifest.json"), proposed("hub-id")) == (repo.files["manifest.json"], b"org/open@v1\n")
    assert (tmp_path / "gh.log").read_text().count("pr create --base main --head release/open-v1") == 1


@pytest.mark.parametrize(
    "inputs", [{"repo_id": "--public"}, {"repo_id": "org/a b"}, {"tag": "v1 --public"}, {"tag": ""}]
)
def test_the_release_script_refuses_bad_inputs_before_it_builds(release_step, tmp_path, inputs):
    done = release_step("build", **inputs)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert not (tmp_path / "release").exists()
