"""Asks the weather service."""

import time
import tomllib
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen


def fetch(town: str) -> bytes:
    settings = tomllib.loads(Path("forecast.toml").read_text())
    service, policy = settings["service"], settings["retries"]
    for attempt in range(1, policy["attempts"] + 1):
        try:
            with urlopen(f"{service['url']}/{quote(town)}", timeout=service["timeout_seconds"]) as response:
                return bytes(response.read())
        except HTTPError as error:
            if error.code not in policy["statuses"] or attempt == policy["attempts"]:
                raise
            time.sleep(policy["backoff_seconds"] * attempt)
    raise ValueError("attempts must be at least 1")
