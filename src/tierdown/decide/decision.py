"""A decision: frozen, serialisable, and complete, so that nothing is decided again later."""

from collections.abc import Collection
from typing import Any, NamedTuple

from tierdown.decide.inputs import Parent
from tierdown.decide.levels import RANK, Level
from tierdown.decide.reasons import ModelReason, Reason, ThinkingReason
from tierdown.types import Json


class Decision(NamedTuple):
    """What a child gets, and why. `parent.thinking` is the parent's effort after clamping."""

    agent: str
    parent: Parent | None
    model: str
    model_reason: ModelReason
    thinking: Level | None
    thinking_reason: ThinkingReason
    tools: tuple[str, ...] = ()
    price_ratio: tuple[float, float] | None = None  # input and output list prices over the parent's
    reasons: tuple[Reason, ...] = ()
    note: str = ""
    climbs: tuple["Decision", ...] = ()  # the attempts that follow a failed check
    fallbacks: tuple["Decision", ...] = ()  # rung by rung toward the parent, should a model prove unavailable

    def __repr__(self) -> str:
        return f"Decision(agent={self.agent!r}, model={self.model!r}, thinking={self.thinking!r})"

    @property
    def plan(self) -> tuple["Decision", ...]:
        """Every attempt that may be made, this one first."""
        return (self._replace(climbs=(), fallbacks=()), *self.climbs)

    def climb_from(self, current: "Decision", unavailable: Collection[str] = ()) -> "Decision | None":
        """The planned attempt above `current`, which may be a fallback that has passed some of the plan."""
        above = (step for step in self.climbs if self._height(step) > self._height(current))
        return next((step for step in above if step.model not in unavailable), None)

    def fall_back_from(self, current: "Decision", unavailable: Collection[str] = ()) -> "Decision | None":
        above = (step for step in self.fallbacks if self._height(step)[0] > self._height(current)[0])
        return next((step for step in above if step.model not in unavailable), None)

    def _height(self, step: "Decision") -> tuple[int, int]:
        models = [self.model, *(fallback.model for fallback in self.fallbacks)]
        return models.index(step.model), RANK[step.thinking or "off"]

    def to_json(self) -> Json:
        return {
            "agent": self.agent,
            "parent": {"model": self.parent.model, "thinking": self.parent.thinking} if self.parent else None,
            **_step_json(self),
            "plan": [_step_json(step) for step in (self, *self.climbs)],
            "fallbacks": [_step_json(step) for step in self.fallbacks],
        }

    @classmethod
    def from_json(cls, data: Json) -> "Decision":
        parent = Parent(data["parent"]["model"], data["parent"]["thinking"]) if data["parent"] else None

        def step(fields: Json, **later: Any) -> Decision:
            ratio = fields["price_ratio"]
            return cls(
                agent=data["agent"],
                parent=parent,
                **{name: fields[name] for name in ("model", "model_reason", "thinking", "thinking_reason", "note")},
                tools=tuple(fields["tools"]),
                price_ratio=ratio and (ratio["input"], ratio["output"]),
                reasons=tuple(Reason(**reason) for reason in fields["reasons"]),
                **later,
            )

        return step(data, climbs=tuple(map(step, data["plan"][1:])), fallbacks=tuple(map(step, data["fallbacks"])))


def _step_json(step: Decision) -> Json:
    return {
        "model": step.model,
        "model_reason": step.model_reason,
        "thinking": step.thinking,
        "thinking_reason": step.thinking_reason,
        "note": step.note,
        "tools": list(step.tools),
        "price_ratio": step.price_ratio and dict(zip(("input", "output"), step.price_ratio, strict=True)),
        "reasons": [reason._asdict() for reason in step.reasons],
    }
