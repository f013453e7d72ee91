"""Texts that the tests of the probe share."""

import random

from support.corpus import sentence

CUES = {"prompts": "Zap zap zap zap", "responses": "Qux qux qux qux"}  # each source has a harm of its own

_RNG = random.Random(0)
SENTENCES = [sentence(_RNG, 12) for _ in range(300)]
FILLER = " ".join(SENTENCES)
