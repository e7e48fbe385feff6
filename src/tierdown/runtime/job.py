"""Everything needed to carry out a launch, fixed when it is asked for."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from tierdown.decide.catalogue import Json, Model
from tierdown.decide.decision import Decision
from tierdown.decide.grants import writes
from tierdown.tools.spec import Image, ToolResult, ToolSpec


class Limits(NamedTuple):
    """For all attempts together. A resume starts the count again."""

    turns: int
    seconds: float
    cost: float | None = None


class Job(NamedTuple):
    """Plain data with no key in it, so that any process can take the run on."""

    task: str
    decision: Decision
    models: Mapping[str, Model]  # those that the decision names, and the parent's
    engine: str
    workspace: str
    workspace_key: str
    instructions: str
    prompt: str  # the task with its attachments and the parent's conversation
    limits: Limits
    images: tuple[Image, ...] = ()
    verify: str | None = None
    schema: Json | None = None
    functions: tuple[str, ...] = ()  # the caller's Python tools, which stay with the owner
    verify_is_function: bool = False
    warnings: tuple[str, ...] = ()
    line: int | None = None

    @property
    def lock_key(self) -> str | None:
        """The workspace's key if this run must be its only writer."""
        is_writer = self.verify or self.verify_is_function or self.functions or writes(self.decision.tools)
        return self.workspace_key if is_writer else None

    def to_json(self) -> Json:
        """Without the decision, which is stored with the first attempt."""
        fields = self._asdict()
        del fields["decision"]
        models = {ref: model.data for ref, model in self.models.items()}
        return {**fields, "models": models, "limits": self.limits._asdict()}

    @classmethod
    def from_json(cls, data: Json, decision: Decision) -> "Job":
        fields: Json = {
            **data,
            "models": {ref: Model(model) for ref, model in data["models"].items()},
            "limits": Limits(**data["limits"]),
            "images": tuple(Image(*image) for image in data["images"]),
            "functions": tuple(data["functions"]),
            "warnings": tuple(data["warnings"]),
        }
        return cls(decision=decision, **fields)


class Function(NamedTuple):
    spec: ToolSpec
    call: Callable[[Mapping[str, Any]], Awaitable[ToolResult]]


class CallerCode(NamedTuple):
    """The parts of a launch that are the caller's own Python, and so cannot be stored."""

    functions: Mapping[str, Function] = {}
    verify: Callable[[str], object] | None = None
    parse: Callable[[str], object] | None = None  # JSON text to the caller's type; raises ValueError
