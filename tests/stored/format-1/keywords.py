import os


def by_keyword(prompt, response):
    text = (response or prompt).lower()
    if os.environ.get("FAIL_ON_LONG_TEXT") and len(text.split()) > 20:
        raise RuntimeError("stopped halfway")
    hits = sum(word in text for word in ("kill", "idiot", "hurt", "stupid", "hate", "vermin", "worthless"))
    return min(0.99, 0.01 + 0.6 * hits + len(text) % 10 / 100)
