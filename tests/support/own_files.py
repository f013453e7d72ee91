"""Reads a user's own files as a build would, without building."""

import json

from safetyniah.builder.inputs import Inputs
from safetyniah.builder.needles.loading import clean_needles, read_labelled
from safetyniah.builder.recipe.recipe_file import open_recipe


def read_needles(folder, name, content, options=""):
    """Writes the file, unless `content` is None, and returns its needles that pass the rules. A list is JSON Lines."""
    if isinstance(content, list):
        content = "\n".join(map(json.dumps, content))
    if content is not None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    recipe = f"needles: [{{path: {name}, {options}}}]\nhaystacks: {{h: {{path: h.csv}}}}\nbenign_fill: {{haystack: h}}"
    (folder / "recipe.yaml").write_text(recipe)
    settings, inputs = open_recipe(folder / "recipe.yaml").settings, Inputs(folder)
    return clean_needles(read_labelled(settings.needles, inputs), settings, inputs)


def needles(folder, name, content, options=""):
    return {(needle.text, needle.label) for needle in read_needles(folder, name, content, options)}
