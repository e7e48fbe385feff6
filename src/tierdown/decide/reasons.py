"""Why a child got what it got, as data. `note.py` turns these into text."""

from typing import Literal, NamedTuple

ModelReason = Literal[
    "request",
    "definition",
    "stepped_down",
    "on_target",
    "no_lower_rung",
    "unknown_family",
    "routing_off",
    "measured",
    "climbed",  # a later attempt, after a failed check
    "fallback",  # a later attempt, after a model proved unavailable
]
ThinkingReason = Literal[
    "not_applicable",
    "request",
    "definition",
    "default",
    "stepped_down",
    "stands",
    "no_lower_rung",
    "climbed",
    "measured",
]

Kind = Literal[
    "skipped",  # subject: a model; detail: what stops it
    "missing_rung",  # subject: the rung's tier words
    "other_version",  # subject: the model that cross_versions would choose
    "crossed_version",
    "not_runnable",  # detail: what would stop a real run on the kept model
    "tier_alias",  # subject: the host's alias; detail: the tier it was read as
    "address",  # subject: where the model is called; detail: the variable that says so
    "model_file",  # subject: the project file that named the model
    "namesake_model",  # subject: the model that another host's file names for a shipped agent
    "parent_clamped",  # subject: the parent's effort as given
    "clamped",  # subject: the level asked for
    "level_discarded",  # subject: the level asked for
    "level_not_sent",
    "level_sent_alike",  # subject: the other levels that go out as the same fields
    "step_not_sent",  # subject: the parent's effort, which goes out as the same fields
    "tool_withheld",  # subject: a tool; detail: why
    "no_search",
    "expected",  # subject: the title of the source behind a measured plan
    "parent_is_best",
    "unchecked_start",  # subject: where the plan starts instead if its check passes before the work
    "no_evidence",  # detail: why `measured` left the choice to the ladder
    "seen_to_fail",  # subject: the title of a source on which the ladder's plan passes less than the parent
    "seen_dearer",  # subject: the title of one on which it costs more per pass
    "host_model",  # subject: where the model of a host's own subagent was named
    "host_effort",  # subject: the effort as written; detail: where
    "host_version",  # subject: an alias whose version the host picks
    "host_window",  # subject: the larger window that the parent has asked its host for
    "host_not_allowed",
    "host_no_level",
]


class Reason(NamedTuple):
    kind: Kind
    subject: str = ""
    detail: str = ""
