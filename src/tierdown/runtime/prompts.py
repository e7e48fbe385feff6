"""The words that the runtime itself says to a child."""

import json
import re
from collections.abc import Sequence

from tierdown.ledger.records import FAILURE_TEXT, Failure
from tierdown.types import Json

_GIVE_UP = re.compile(r"[\s*_#>`]*give[ _-]?up[*_`]*\s*:[*_`]*\s*(.*)", re.IGNORECASE | re.DOTALL)
# No folder is named, so that children in different worktrees begin alike and share a provider's cache.
_GROUND_RULES = """\
You are doing one task for another agent. Your last message is all that it will see. You cannot delegate. \
Your tools start at the root of your workspace, so use relative paths.
If you cannot do the task, start your answer with "GIVE UP:" and say why and what you tried. That beats guessing. \
"Not found", or a question for the caller, is a proper answer and no reason to give up."""


def give_up_reason(answer: str) -> str | None:
    found = _GIVE_UP.match(answer)
    return (found[1].strip() or "It gave no reason.") if found else None


def instructions(agent_prompt: str, guides: Sequence[tuple[str, str]]) -> str:
    """`guides` are the project's own instructions: (file name, text)."""
    sections = [_section("project-instructions", text, name) for name, text in guides]
    return "\n\n".join(filter(None, [agent_prompt.strip(), _GROUND_RULES, *sections]))


def opening(
    task: str, conversation: str | None, attachments: Sequence[tuple[str, str]], verify: str | None, schema: Json | None
) -> str:
    parts = [
        conversation and _section("caller-conversation", conversation),
        *(_section("attachment", text, name) for name, text in attachments),
        task,
        verify and f"When you have finished, this command checks your work and must exit 0:\n{verify}",
        schema is not None and f"Answer with JSON alone, valid against this JSON Schema:\n{json.dumps(schema)}",
    ]
    return "\n\n".join(part for part in parts if part)


def repair(problem: str) -> str:
    return f"That answer does not fit the schema:\n{problem}\nAnswer again with the corrected JSON alone."


def handover(failure: Failure, report: str, evidence: str) -> str:
    lead = (
        f"An earlier attempt at this task {FAILURE_TEXT[failure]}. "
        "The workspace is as that attempt left it: keep what is right and fix the rest."
    )
    evidence_tag = {"check_failed": "check-output", "invalid_result": "schema-errors"}.get(failure)
    return "\n\n".join(
        [lead, _section("last-report", report), *([_section(evidence_tag, evidence)] if evidence_tag else [])]
    )


def _section(tag: str, text: str, name: str | None = None) -> str:
    attribute = f" name={json.dumps(name)}" if name else ""
    body = text.strip("\n").replace(f"</{tag}>", f"<\\/{tag}>")  # the text cannot close its own section
    return f"<{tag}{attribute}>\n{body}\n</{tag}>"
