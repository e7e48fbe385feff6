"""Keep keys out of text."""

from collections.abc import Iterable

MARKER = "[redacted key]"

# Anything shorter is a placeholder for a local server ("ollama", "none"), and hiding it would mangle ordinary text.
_SHORTEST_KEY = 8


class Redactor:
    """A callable that replaces each of `secrets` with `MARKER`."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # Line by line, because tools show some lines of a file without the others.
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._secrets = [line for line in lines if len(line) >= _SHORTEST_KEY]

    def __call__(self, text: str) -> str:
        spans = []
        for secret in self._secrets:
            start = text.find(secret)
            while start >= 0:
                spans.append((start, start + len(secret)))
                start = text.find(secret, start + 1)
        pieces, shown_from = [], 0
        for start, end in sorted(spans):
            if start >= shown_from:  # keys that overlap share one marker
                pieces += [text[shown_from:start], MARKER]
            shown_from = max(shown_from, end)
        return "".join([*pieces, text[shown_from:]])
