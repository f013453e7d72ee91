"""Cutting a guard's fixed prompts out of its publisher's own files."""

import ast
import re
from pathlib import Path

from ...core.errors import SafetyNIAHError
from ...core.files.hub import hub_errors
from ...core.files.remote_files import RemoteFile, download
from ...core.files.text_files import read_text
from ..model_files import ModelFiles
from .spec import PublishedText, Spec


def read_texts(spec: Spec, model: ModelFiles) -> dict[str, str | list[str]]:
    """Returns each of a spec's `texts` by name: one string, or a list for a text that has a `count`."""
    texts: dict[str, str | list[str]] = {}
    for name, where in spec.texts.items():
        with hub_errors(
            f"Cannot read the text '{name}' of the spec {spec.name} from {where.github or model.name}: {where.file}",
            "check the network, the spec, and that `hf auth login` has access to the model.",
        ):
            matches = re.finditer(where.pattern, read_text(_locate(where, spec, model)), re.DOTALL)
            found = [str(ast.literal_eval(match[1])) if where.python else match[1] for match in matches]
        # A card may show one prompt twice. Two different matches would leave us guessing.
        found = list(dict.fromkeys(found))
        if len(found) != (where.count or 1):
            raise SafetyNIAHError(
                f"The spec {spec.name} finds {len(found)} texts for '{name}' in {where.file}, not {where.count or 1}; "
                "its publisher may have changed the file, so correct the `pattern` in a spec of your own."
            )
        texts[name] = found if where.count else found[0]
    return texts


def _locate(where: PublishedText, spec: Spec, model: ModelFiles) -> Path:
    """Returns the local path of the file that holds a text, fetched if need be."""
    if where.github:
        repo, revision = where.github.split("@")
        return download(RemoteFile("github", repo, revision, where.file))
    in_model = model.file(where.file)
    if in_model and (not where.hub or re.search(where.pattern, read_text(in_model), re.DOTALL)):
        return in_model  # which is of the revision that the results record
    if not where.hub:
        raise SafetyNIAHError(
            f"{model.name} has no {where.file}, from which the spec {spec.name} reads a text; "
            "add the file, or give the text a `hub: OWNER/MODEL@COMMIT`."
        )
    # A copy or a fine-tune may lack the family's card. Its revision says nothing of that card, so the spec pins one.
    repo, revision = where.hub.split("@")
    return download(RemoteFile("model", repo, revision, where.file))
