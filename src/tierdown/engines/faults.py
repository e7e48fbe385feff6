"""What can go wrong with a model call, sorted once for every engine."""

import json
import re
import time
from collections.abc import Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Literal

Kind = Literal[
    "transient",  # 408, 5xx, a dropped or silent connection, an error inside a stream, a stream that ends early
    "rate_limit",
    "quota",
    "unavailable",  # the model does not exist, or is not enabled for this account
    "overflow",  # the prompt exceeds the context window
    "rejected",  # any other 4xx
    "truncated",  # the token limit cut the answer
    "refusal",
    "empty",
    "engine",  # the engine itself broke
]

# A provider that asks for a longer wait than this has run out of quota, whatever it calls it.
LONGEST_WAIT = 300.0
_MESSAGE_LIMIT = 4000

_OVERFLOW = (
    r"context[ _](length|window|size)|prompt (is )?too long|input is too long|too many (input |prompt )?tokens"
    r"|request_too_large|maximum prompt length|input token count.*exceeds|exceed\w* .*token limit"
    r"|reduce the length of the messages|range of input length|prompt exceeds max length"
)
_QUOTA = (
    r"insufficient[ _](quota|balance|credits?|funds)|exceeded your current quota|credit balance|out of (credits|budget)"
    r"|usage[ _]limit|spend(ing)?[ _](limit|cap)|billing[ _](error|hard)|quota (has been |is )?(exhausted|exceeded)"
    r"|(daily|weekly|monthly) (\w+ )?(limit|quota)|per ?day"
)
# Google words its per-minute limits as an exceeded quota.
_SHORT_WINDOW = r"per[ _]?(minute|min\b|second)"
_UNAVAILABLE = (
    r"model_not_(found|supported|available)|deploymentnotfound|(unknown|invalid|unsupported|no such) model\b"
    r"|not_found_error.*\bmodel\b|not a valid model|no endpoints found"
    r"|(not have|n't have|no) access to (the |this )?model"
    r"|\bmodels?\b[^\n]{0,120}?(not found|not exist|not enabled|not available|decommissioned|has been retired)"
    r"|model identifier is invalid|model is not supported"
)
_STATUS_IN_TEXT = r"^\W*(?:error:? |http |status(?:[ _]code)?:? )*([45]\d\d)\b|\"(?:code|status)\": ?([45]\d\d)\b"


class Fault(Exception):
    """A model call that gave no usable answer. `retry_after` is in seconds, `reset_at` since the epoch."""

    def __init__(
        self, kind: Kind, message: str, *, retry_after: float | None = None, reset_at: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.retry_after = retry_after
        self.reset_at = reset_at


def classify(message: str, status: int | None = None, headers: Mapping[str, str] | None = None) -> Fault:
    """Sort a provider's error. With no `status` it is looked for in the text, as for an error inside a stream."""
    text = message.lower()[: _MESSAGE_LIMIT * 4]
    if (status is None or status < 400) and (found := re.search(_STATUS_IN_TEXT, text)):
        status = int(found[1] or found[2])
    words = _own_words(message)
    shown = words if status is None or str(status) in words[:40] else f"HTTP {status}: {words}"
    lowered = {name.lower(): value for name, value in (headers or {}).items()}
    wait = _wait(lowered, text)
    kind = _kind(text, status if status and status >= 400 else None)
    if kind == "rate_limit" and wait is not None and wait > LONGEST_WAIT:
        kind = "quota"
    reset_at = (_reset_at(lowered, text) or (wait and time.time() + wait) or None) if kind == "quota" else None
    return Fault(kind, shown[:_MESSAGE_LIMIT], retry_after=wait, reset_at=reset_at)


def _own_words(message: str) -> str:
    """The sentence in an error body of the usual shape. A gateway's `metadata` holds the real cause, so that stays."""
    try:
        body = json.loads(message[message.index("{") :])
        error = body.get("error", body)
        return message if "metadata" in error else error["message"].strip() or message
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError):
        return message


def _kind(text: str, status: int | None) -> Kind:
    if status != 429 and (status == 413 or re.search(_OVERFLOW, text)):
        return "overflow"
    if status is not None and (status >= 500 or status == 408):
        return "transient"
    if status == 402 or (re.search(_QUOTA, text) and not re.search(_SHORT_WINDOW, text)):
        return "quota"
    if status == 429 or (status is None and re.search(r"rate[ _]?limit|too many requests", text)):
        return "rate_limit"
    if status != 401 and (re.search(_UNAVAILABLE, text) or (status == 404 and "model" in text)):
        return "unavailable"
    if status is None and not re.search(r"invalid_request_error|authentication_error|permission_error", text):
        return "transient"
    return "rejected"


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    number = r"\d{1,12}(?:\.\d+)?"
    if re.fullmatch(number, value := headers.get("retry-after-ms", "")):
        return float(value) / 1000
    if re.fullmatch(number, value := headers.get("retry-after", "").strip()):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        found = re.search(
            rf"(?:retrydelay|retry in|try again in|resets_in_seconds)\W+({number})(?:s\b| ?sec|[,}}])", text
        )
        return float(found[1]) if found else None


def _reset_at(headers: Mapping[str, str], text: str) -> float | None:
    stated = headers.get("anthropic-ratelimit-unified-reset") or headers.get("x-ratelimit-reset") or ""
    if found := re.search(r"resets?_?at\W+(\d{10})", text) or re.fullmatch(r"(\d{10})(?:\d{3})?", stated):
        return float(found[1])
    if found := re.search(r"(\d{4}-\d\d-\d\d)(?:t| at | )(\d\d:\d\d)(?::\d\d)? ?(?:z|utc)", text):
        try:
            return datetime.fromisoformat(f"{found[1]}T{found[2]}Z").timestamp()
        except ValueError:
            return None
    return None
