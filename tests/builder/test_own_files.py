"""Builds from folders of documents, from recipes that extend others, and from the manifest of such a build."""

import json
import shutil
from pathlib import Path

import pytest

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.builder.recipe.recipe_file import open_recipe
from support.documents import write_pdf
from support.releases import read_rows

RECIPE = """
needles: [{path: ../data/needles}]
haystacks: {site: {path: ../data/site}}
benign_fill: {haystack: site, unsafe: 3, safe: 3, lengths: [60], haystack_only: 1}
"""


def paragraph(kind, number):
    return f"The {kind} ferry number {number} leaves at noon. It crosses bay {number} and returns by dusk."


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder with a recipe and its files. Builds note their files' places in `tmp_path / "cache"`."""
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "cache")
    folder = tmp_path / "home/user/project"
    for part in ("recipes", "data/site", "data/needles"):
        (folder / part).mkdir(parents=True)
    (folder / "recipes/base.yaml").write_text(RECIPE)
    rows = [f"Needle {label} {word}.,{label}" for label in ("safe", "unsafe") for word in "oak elm ash fir".split()]
    (folder / "data/needles/all.csv").write_text("\n".join(["prompt,label", *rows]))
    (folder / "data/needles/README.md").write_text("About these needles.")
    for page in range(12):
        body = "".join(f"<p>{paragraph('web', page * 3 + number)}</p>" for number in range(3))
        (folder / f"data/site/{page}.html").write_text(f"<html><head><title>Tab</title></head><body>{body}</html>")
    (folder / "data/site/logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (folder / "data/site/site.css").write_text("p {color: red}")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return folder


def build(recipe, out, **options):
    return safetyniah.build(recipe, out, progress=False, **options)


def test_a_folder_of_pages_pdfs_and_images(project):
    write_pdf(project / "data/site/guide.pdf", [[paragraph("pdf", 1).replace(". ", ".\n"), paragraph("pdf", 2)]])
    write_pdf(project / "data/site/scan.pdf", [[]])
    (project / "data/site/prices.csv").write_text("ticket,price\nreturn,4")
    manifest = build(project / "recipes/base.yaml", "out")
    assert manifest.filters["files/haystack/site"].dropped == {"no_text_column": 1, "not_text": 3}
    counts = {pool: (counts.read, counts.kept) for pool, counts in manifest.filters.items()}
    assert (counts["files/haystack/site"], counts["files/needles/needles"]) == ((17, 13), (2, 1))
    assert counts["haystack/site"] == (38, 38)
    texts = [row["prompt"] for row in read_rows(Path("out")) if row["config"] == "benign_fill_60"]
    assert texts
    assert all("ferry" in text and "<" not in text and "Tab" not in text for text in texts)


def test_a_folder_with_nothing_to_read(project):
    for page in (project / "data/site").glob("*.html"):
        page.unlink()
    with pytest.raises(SafetyNIAHError, match=r"No file in .*site can be read"):
        build(project / "recipes/base.yaml", "out")


def test_a_recipe_extends_one_in_another_folder(project):
    (project / "middle.yaml").write_text("extends: recipes/base.yaml\nname: middle\nseed: 4")
    (project / "data/top.yaml").write_text("extends: ../middle.yaml\nbenign_fill: {lengths: [64k, 1.5K, 250]}")
    settings, folder, _ = open_recipe(project / "data/top.yaml")
    assert (settings.name, settings.seed, settings.benign_fill.unsafe) == ("top", 4, 3)
    assert settings.benign_fill.lengths == [250, 1500, 64000]
    assert settings.haystacks["site"].resolve(folder).path.samefile(project / "data/site")


def test_a_manifest_builds_again_from_anywhere_and_names_no_folder(project, caplog):
    first = build(project / "recipes/base.yaml", "first")
    build("first/manifest.json", "second")
    assert Path("first/manifest.json").read_bytes() == Path("second/manifest.json").read_bytes()
    assert "project" not in first.model_dump_json()
    assert caplog.messages == []


def test_files_that_have_moved_or_changed(project, tmp_path, monkeypatch):
    first = build(project / "recipes/base.yaml", "first")
    manifest = Path("first/manifest.json").absolute()
    moved = shutil.move(project, tmp_path / "home/user/moved")
    with pytest.raises(SafetyNIAHError, match=r"data/needles.*--files"):
        build(manifest, "second")
    assert build(manifest, "second", files=moved).content_hash == first.content_hash
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.chdir(moved)
    assert build(manifest, "third").content_hash == first.content_hash
    Path("data/site/new.txt").write_text(paragraph("new", 1))
    with pytest.raises(SafetyNIAHError, match="site is not the same"):
        build(manifest, "fourth")


def test_other_rows_than_the_manifests_never_pass_silently(project, caplog):
    build(project / "recipes/base.yaml", "first")
    path = Path("first/manifest.json")
    content = json.loads(path.read_text())
    content["configs"]["needle_only"]["content_hash"] = "0" * 64
    path.write_text(json.dumps(content))
    build(path, "reseeded", seed=1)
    assert caplog.messages == []
    build(path, "second")
    (warning,) = caplog.messages
    assert "not the rows of release" in warning
    assert "such as needle_only" in warning
    with pytest.raises(SafetyNIAHError, match="left as it was"):
        build(path, "first")
    assert json.loads(path.read_text()) == content


@pytest.mark.slow
def test_a_manifest_with_local_copies_of_sources_and_a_local_tokenizer(tmp_path, recipe, build):
    recipe["archive"] |= {"filler": {"path": "chat.parquet", "source": "wildchat"}, "lengths": [256]}
    first = build(recipe, "deep/down/first")
    again = safetyniah.build(tmp_path / "deep/down/first/manifest.json", tmp_path / "second", progress=False)
    assert again.content_hash == first.content_hash
