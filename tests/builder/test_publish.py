"""Publishing to a stand-in Hub, and the licences that stop it."""

import hashlib
import json
import shutil

import pytest

import safetyniah
from safetyniah.core.licenses import objections
from support.corpus import write_recipe
from support.hub import TOKEN, Fault, Repo

NAME = "org/safetyniah"


@pytest.fixture
def licensed(recipe, tmp_path):
    """Builds a small release in which `questions` has the given licence."""

    def build(license, out="release"):
        small = {name: recipe[name] for name in ("needles", "haystacks")}
        small["benign_fill"] = {"haystack": "wikipedia", "unsafe": 20, "safe": 20, "lengths": [100]}
        small["needles"][0]["license"] = license
        safetyniah.build(write_recipe(tmp_path, small), tmp_path / out, progress=False)
        return tmp_path / out

    return build


def writes(hub):
    return [path for method, path, _, _ in hub.log if method in ("POST", "PUT")]


@pytest.mark.slow
def test_one_private_commit_with_a_tag_and_none_when_nothing_changed(hub, demo_release):
    assert "(private), tag v1" in hub.command("publish", demo_release, NAME)
    repo = hub.repos[NAME]
    assert (repo.private, len(repo.commits), repo.tags) == (True, 2, {"v1": repo.head})
    assert repo.files["manifest.json"] == (demo_release / "manifest.json").read_bytes()
    assert f'load_dataset("{NAME}"' in repo.files["README.md"].decode()
    hub.log.clear()
    assert "nothing changed" in hub.command("publish", demo_release, NAME)
    assert writes(hub) == []


@pytest.mark.parametrize("listing", [{"xet": True}, {"git_hash": hashlib.sha256}], ids=["xet", "sha256"])
@pytest.mark.slow
def test_a_repo_with_other_kinds_of_id_gets_only_what_differs(hub, demo_release, listing):
    repo = hub.repos[NAME] = Repo(private=True, **listing)
    repo.commit({".gitattributes": b""})
    hub.command("publish", demo_release, NAME)
    published = repo.files
    hub.log.clear()
    assert "nothing changed" in hub.command("publish", demo_release, NAME)
    assert (writes(hub), len(repo.commits), list(repo.tags)) == ([], 2, ["v1"])

    shard = next(path for path in published if path.endswith(".parquet"))
    repo.commit(published | {path: published[path][::-1] for path in (shard, "README.md")})  # the sizes stay
    assert "2 files added" in hub.command("publish", demo_release, NAME)
    assert (repo.files, repo.tags["v2"]) == (published, repo.head)


@pytest.mark.slow
def test_a_new_release_replaces_our_files_and_no_others(hub, demo_release, tmp_path):
    hub.command("publish", demo_release, NAME)
    repo = hub.repos[NAME]
    first = repo.commit({**repo.files, "LICENSE": b"theirs", "data/notes.txt": b"theirs"})
    manifest = safetyniah.build("demo", tmp_path / "new", seed=1, configs="needle_only", progress=False)
    assert "names an earlier commit" in hub.command("publish", tmp_path / "new", NAME, "--tag", "v1", fails=True)
    hub.command("publish", tmp_path / "new", NAME, "--tag", "2.0")
    others = {".gitattributes", "README.md", "manifest.json", "LICENSE", "data/notes.txt"}
    assert set(repo.files) == others | {file.path for file in manifest.files()}
    assert list(repo.commits)[-2:] == [first, repo.tags["2.0"]]


@pytest.mark.slow
def test_a_dry_run_shows_the_plan_with_or_without_the_hub(hub, demo_release):
    assert "28 files added" in hub.command("publish", demo_release, NAME, "--dry-run", "--public", token=None)
    assert (hub.repos, writes(hub)) == ({}, [])
    hub.shutdown()
    hub.server_close()
    assert "takes it to be new" in hub.command("publish", demo_release, NAME, "--dry-run")


@pytest.mark.parametrize(
    ("fault", "commits", "uploads_again"),
    [
        (Fault("PUT", "/lfs/", 400, times=1, skip=9), 1, True),
        (Fault("POST", "/commit/", 400), 1, False),
        (Fault("POST", "/commit/", "drop"), 2, False),  # it went through, and the answer was lost
        (Fault("POST", "/tag/", 500), 2, False),
        (Fault("PUT", "/settings", 500), 2, False),
    ],
    ids=["upload", "commit", "commit unanswered", "tag", "settings"],
)
@pytest.mark.slow
def test_after_a_failure_the_same_command_finishes(hub, demo_release, fault, commits, uploads_again):
    hub.faults = [fault]
    assert "did not finish" in hub.command("publish", demo_release, NAME, "--public", fails=True)
    repo = hub.repos[NAME]
    assert (repo.private, len(repo.commits)) == (True, commits)
    hub.log.clear()
    hub.command("publish", demo_release, NAME, "--public")
    assert (repo.private, len(repo.commits), repo.tags) == (False, 2, {"v1": repo.head})
    assert bool(hub.requests("PUT", "/lfs/")) == uploads_again


@pytest.mark.slow
def test_a_missing_or_broken_token(hub, demo_release):
    assert "hf auth login" in hub.command("publish", demo_release, NAME, token=None, fails=True)
    # The HTTP library quotes a header that it finds illegal. `command` fails if the token is printed.
    assert "[token]" in hub.command("publish", demo_release, NAME, token=f"{TOKEN}\x0bx", fails=True)
    assert hub.repos == {}


@pytest.mark.slow
def test_refusals_leave_the_hub_alone(hub, demo_release, tmp_path):
    hub.repos = {"org/theirs": Repo(private=True), "org/public": Repo()}
    hub.repos["org/theirs"].commit({"README.md": b"", "train.csv": b""})
    hub.repos["org/public"].commit({".gitattributes": b""})
    assert "train.csv and no release" in hub.command("publish", demo_release, "org/theirs", fails=True)
    assert "public already" in hub.command("publish", demo_release, "org/public", fails=True)
    assert "ORG/NAME" in hub.command("publish", demo_release, "safetyniah", fails=True)
    next(shutil.copytree(demo_release, tmp_path / "torn").glob("data/*/*")).write_bytes(b"PAR1")
    assert "differs from the manifest" in hub.command("publish", tmp_path / "torn", NAME, fails=True)
    assert writes(hub) == []


@pytest.mark.slow
def test_an_unstated_licence_may_be_private_and_stops_a_public_release(hub, licensed):
    release = licensed(None)
    assert "questions (NOASSERTION: no licence" in hub.command("publish", release, NAME, "--public", fails=True)
    assert "before going public" in hub.command("publish", release, NAME)


@pytest.mark.slow
def test_a_private_history_with_conflicts_does_not_turn_public_unseen(hub, licensed):
    hub.command("publish", licensed("CC-BY-NC-4.0"), NAME)
    line = hub.command("publish", licensed("MIT"), NAME, "--public", fails=True)
    assert all(part in line for part in ("history", "--accept questions"))
    assert (hub.repos[NAME].private, len(hub.repos[NAME].commits)) == (True, 2)


@pytest.mark.slow
def test_the_rows_decide_what_may_upload_whatever_the_manifest_says(hub, licensed):
    release = licensed("LicenseRef-No-Redistribution")
    manifest = json.loads((release / "manifest.json").read_text())
    for source in manifest["sources"]:
        source["license"] = "MIT"
    (release / "manifest.json").write_text(json.dumps(manifest))
    hub.command("publish", release, NAME, "--accept", "questions")
    assert {path.split("/")[1] for path in hub.repos[NAME].files if path.startswith("data/")} == {"haystack_only"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("MIT AND CC-BY-SA-3.0", []),
        ("CC-BY-NC-4.0 AND ODC-By-1.0", []),
        ("CC-BY-NC-SA-4.0 AND CC-BY-NC-4.0", []),
        ("cc by-nc 4.0 AND CC-BY-SA-3.0", ["cc by-nc 4.0"]),
        ("CC-BY-NC-SA-4.0 AND CC-BY-SA-3.0", ["CC-BY-NC-SA-4.0"]),
        ("CC-BY-SA-4.0 AND LicenseRef-The-Stack", ["CC-BY-SA-4.0"]),
        ("Ours, internal AND MIT", ["Ours, internal"]),
    ],
)
def test_which_licences_stand_in_the_way(row, expected):
    assert list(objections(row)) == expected


@pytest.mark.slow
def test_a_release_on_the_hub_is_scored_from_the_shards_that_it_needs(hub, demo_release, tiny_guard, tmp_path):
    hub.command("publish", demo_release, NAME)
    arguments = ("score", tiny_guard, "--data", f"{NAME}@v1", "--out", tmp_path / "run", "--configs", "needle_only")
    hub.command(*arguments)
    assert len(hub.requests("GET", r"\.parquet")) == 1
    results = safetyniah.Results.read(tmp_path / "run")
    assert results.data.content_hash == safetyniah.Manifest.read(demo_release).content_hash
    assert "neither a folder nor a release" in hub.command("verify", "org/other", fails=True)
