"""Turns a request into a job. Every refusal of a launch happens here, before anything is stored or called."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from tierdown.api import extras, safeguards
from tierdown.api.agent import Agent
from tierdown.api.routing import Router
from tierdown.api.runs import require_text
from tierdown.config import attachments
from tierdown.config.instructions import Guides, HostRules
from tierdown.config.settings import Settings
from tierdown.decide import grants
from tierdown.decide.catalogue import Catalogue, Model
from tierdown.decide.decision import Decision
from tierdown.decide.inputs import Definition, Parent, Request
from tierdown.engines.contract import Engine, is_in_a_host
from tierdown.errors import Refused, did_you_mean
from tierdown.ledger.cost import is_priced
from tierdown.ledger.job import Job, Limits
from tierdown.path_rules import PathRules
from tierdown.runtime import checks, prompts
from tierdown.runtime.context import CallerCode
from tierdown.tokens import IMAGE_TOKENS, estimate_tokens
from tierdown.tools import sandbox
from tierdown.tools.specs import SPECS
from tierdown.types import Json, StrPath
from tierdown.workspace.lock import workspace_key

_MOST_TAGS = 20
_TAG = r"[\w.-]{1,64}"


class LimitOptions(TypedDict, total=False):
    max_turns: int | None
    max_time: float | None  # seconds
    max_cost: float | None  # US dollars


class CallerOptions(LimitOptions, total=False):
    """What a resume takes as well as a launch."""

    parent: Parent | str | None
    read_only: bool  # the caller may not write or run commands, so neither may its child
    tools: Sequence[Any]  # the caller's own functions, and pydantic-ai's tools and toolsets
    mcp_servers: Mapping[str, Mapping[str, Any]] | None
    verify: str | Callable[[str], object] | None
    host: HostRules | None


class TaskOptions(CallerOptions, total=False):
    agent: str | Agent | None
    model: str | None
    thinking: str | None
    strategy: str | None  # ladder or measured, in place of the setting
    conversation: str | None  # the parent's, for an agent with `context: conversation`
    attach: Sequence[StrPath]
    schema: Any  # a JSON Schema, the path of one, or a type that pydantic can validate
    hide_verify: bool  # do not tell the child its check's command, which may hold the answer
    base_url: str | None
    catalogue: Catalogue | None  # a host's own list
    isolate: bool | None  # None leaves it to the agent and the settings, as for `sandbox`, `baseline` and `review`
    hold: bool | None
    keep_failed: bool | None
    setup: str | None
    sandbox: bool | None
    baseline: bool | None
    review: bool | None
    protect: Sequence[str] | str | None
    needs: Sequence[str] | str | None  # ids of earlier runs
    tags: Mapping[str, str] | None


class Options(TaskOptions, total=False):
    workspace: StrPath | None  # in place of the Runtime's, and relative to it


class Prepared(NamedTuple):
    job: Job
    code: CallerCode

    def on_line(self, number: int) -> "Prepared":
        """As a batch's run, which carries its line number."""
        return self.having(line=number)

    def having(self, **fields: Any) -> "Prepared":
        return self._replace(job=self.job._replace(**fields))


def require_known(options: Mapping[str, object], kind: type) -> None:
    known = kind.__annotations__
    for name in options.keys() - known.keys():
        raise TypeError(f"There is no option {name!r}.{did_you_mean(name, known)}")
    for name in ("model", "thinking", "conversation", "base_url", "setup"):
        if not isinstance(options.get(name), str | None):
            raise Refused("usage", f"`{name}` must be a string, not {type(options[name]).__name__}.")
    for name in ("isolate", "hold", "keep_failed", "sandbox", "baseline", "review"):
        if not isinstance(options.get(name), bool | None):
            raise Refused("usage", f"`{name}` must be true or false, not {options[name]!r}.")
    if not isinstance(options.get("parent"), Parent | str | None):
        raise Refused("usage", "`parent` must be a `tierdown.Parent`, or a string: provider/modelId.")
    if not isinstance(options.get("verify"), str | None) and not callable(options["verify"]):
        raise Refused("usage", "`verify` must be a command in one string, or a function.")


def prepare(
    task: str,
    options: Options,
    *,
    router: Router,
    engine: Engine,
    catalogue: Catalogue,
    redact: Callable[[str], str],
    unavailable: frozenset[str],
) -> Prepared:
    task = require_text(task, "task")
    workspace = router.places.workspace
    parent, read_only = router.resolve_parent(options.get("parent")), options.get("read_only", False)
    definition = router.definition(options.get("agent"))
    host = options.get("host") or HostRules()
    deny_read = (*router.settings.deny_read, *definition.deny_read, *host.deny_read)
    denied = PathRules(workspace, deny_read)
    guides = Guides(router.project_folders, host, denied)
    warnings = [*definition.cautions, *guides.warnings]
    guards = safeguards.choose(options, definition, parent, router, warnings)
    verify = guards.verify
    command = verify if isinstance(verify, str) else None
    if any(text and redact(text) != text for text in (command, guards.setup)):
        raise Refused("usage", "The check's command holds a provider's key, and commands are given none. Leave it out.")
    schema, parse = _schema(options.get("schema"), router)
    no_servers = "only the native engine starts one" if is_in_a_host(engine) else None
    if options.get("sandbox") or (options.get("sandbox") is None and router.settings.sandbox):
        no_servers = "the sandbox cannot hold it"
    servers = extras.agents_servers(definition, parent, warnings, read_only=read_only, obstacle=no_servers)
    code = extras.caller_code(options)._replace(parse=parse, agents_servers=servers)

    texts, images = attachments.read_attachments(_attached(options, parent), workspace, denied)
    instructions = redact(prompts.instructions(definition.prompt, guides.texts))
    quoted = None if options.get("hide_verify") else command
    prompt = redact(prompts.opening(task, _conversation(options, definition), texts))
    requirements = redact(prompts.requirements(quoted, schema))
    specs = [SPECS[name] for name in grants.wanted_tools(definition, parent) if name in SPECS]
    specs += (function.spec for function in code.functions.values())
    tokens = estimate_tokens(instructions + prompt + requirements + json.dumps(specs)) + len(images) * IMAGE_TOKENS
    request = Request(
        model=options.get("model"),
        thinking=options.get("thinking"),
        images=bool(images),
        tokens=tokens,
        read_only=read_only,
        functions=tuple(code.functions),
        host_tools=_host_tools(engine, parent, is_confined=guards.isolate or guards.sandbox),
        strategy=options.get("strategy"),
        checked=verify is not None,
    )
    decision = router.decide(request, definition, parent, catalogue, obstacle=engine.obstacle, unavailable=unavailable)
    job = Job(
        task=redact(task),
        decision=decision,
        models=_models(decision, catalogue),
        engine=engine.name,
        workspace=str(workspace),
        workspace_key=workspace_key(workspace),
        instructions=instructions,
        prompt=prompt,
        requirements=requirements,
        limits=Limits(
            turns=definition.max_turns or router.settings.max_turns,
            seconds=router.settings.max_time,
            cost=definition.max_cost or router.settings.max_cost,
        ),
        images=tuple(images),
        verify=command,
        schema=schema,
        functions=tuple(code.functions),
        verify_is_function=code.verify is not None,
        toolsets=code.count_toolsets(),
        servers=tuple(server.name for server in servers),
        extras_only_read=code.only_reads(),
        warnings=tuple(warnings),
        deny_read=deny_read,
        also_read=definition.skill_folders,
        protect=(*guards.protect, *host.protect),
        hold=guards.hold,
        keep_failed=bool(options.get("keep_failed")),
        setup=guards.setup,
        sandbox=guards.sandbox,
        sandbox_network=router.settings.sandbox_network,
        baseline=guards.baseline or decision.is_measured,
        tags=_tags(options.get("tags"), redact),
    )
    job = job._replace(isolate=guards.isolate and job.is_writer)
    if guards.review:
        asked = Options(agent=safeguards.REVIEWER, parent=parent, read_only=True, review=False, host=host)
        if options.get("base_url") or router.base_url:  # that server's one model is all that there is
            asked["model"] = options.get("model")
        reviewer, _ = prepare(
            task, asked, router=router, engine=engine, catalogue=catalogue, redact=redact, unavailable=unavailable
        )
        job = job._replace(review=reviewer, models={**job.models, **reviewer.models})
    if deny_read and "bash" in decision.tools and not job.sandbox:
        unbound = "The rules that deny reading bind the child's file tools, but not its `bash`. --sandbox binds both."
        job = job._replace(warnings=(*job.warnings, unbound))
    return Prepared(_with_limits(job, options, router.settings), code)


def prepare_resume(job: Job, options: CallerOptions, *, router: Router, engine: Engine, model: str) -> Prepared:
    """Nothing is decided again, but the new caller must be able to do all that the child can."""
    parent, read_only = options.get("parent"), options.get("read_only", False)
    caller = parent if isinstance(parent, Parent) else None
    code = extras.caller_code(options)._replace(agents_servers=extras.servers_again(job, router))
    verify = options.get("verify")
    if (
        set(job.functions) != set(code.functions)
        or job.verify_is_function != callable(verify)
        or isinstance(verify, str)
        or job.toolsets != code.count_toolsets()
        or (job.extras_only_read and not code.only_reads())
    ):
        needs = [*job.functions, *(["a verify function"] if job.verify_is_function else [])]
        needs += [f"{job.toolsets} toolsets or servers"] if job.toolsets else []
        raise Refused(
            "needs_caller_code",
            f"A resume keeps the run's tools and check. This run has {', '.join(needs) or 'none'} of the caller's "
            "Python; pass exactly that to Runtime.resume as `tools`, `mcp_servers` and `verify`.",
        )
    beyond = grants.beyond_caller([tool for tool in job.decision.tools if tool not in job.functions], caller, read_only)
    unallowed = (each for each in code.agents_servers if grants.why_no_server(each, Definition(""), caller, read_only))
    beyond += (f"the MCP server {server.name}" for server in unallowed)
    if beyond or (job.verify and not grants.has_shell(caller, read_only)):
        raise Refused("not_allowed", f"The run uses {', '.join(beyond) or 'a check'}, which this caller may not use.")
    if not os.path.isdir(job.workspace):
        raise Refused("no_workspace", f"The run's workspace {job.workspace} is gone.")
    router.require_runnable(job.models[model], engine.obstacle)
    host = options.get("host") or HostRules()
    job = job._replace(  # rules that have been added since the launch hold too
        deny_read=tuple(dict.fromkeys([*job.deny_read, *router.settings.deny_read, *host.deny_read])),
        protect=tuple(dict.fromkeys([*job.protect, *router.settings.protect, *host.protect])),
        sandbox=job.sandbox or router.settings.sandbox,
        sandbox_network=job.sandbox_network and router.settings.sandbox_network,
    )
    if job.sandbox and job.is_writer:
        sandbox.require_available()
    if job.sandbox:
        code = code._replace(agents_servers=())
    return Prepared(_with_limits(job, options, router.settings), code)


def _schema(given: Any, router: Router) -> tuple[Json | None, Callable[[str], object] | None]:
    if given is None:
        return None, None
    if isinstance(given, str | os.PathLike):
        path = router.places.workspace / given
        schema = attachments.schema_file(path)
        checks.require_usable(schema, str(path))
        return schema, None
    if isinstance(given, dict):
        checks.require_usable(given)
        return given, None
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter = TypeAdapter(given)
        return adapter.json_schema(), adapter.validate_json
    except PydanticUserError:
        raise Refused("bad_schema", f"{given!r} is no JSON Schema, path, or type that pydantic can check.") from None


def _attached(options: Options, parent: Parent | None) -> Sequence[StrPath]:
    attach = options.get("attach") or ()
    if attach and grants.beyond_caller(["read"], parent, False):
        raise Refused("not_allowed", "An attachment reads a file, and this caller cannot. Leave `attach` out.")
    return [attach] if isinstance(attach, str | os.PathLike) else attach


def _conversation(options: Options, definition: Definition) -> str | None:
    conversation = options.get("conversation") if definition.context == "conversation" else None
    if conversation and len(conversation) > attachments.CONVERSATION_BYTES:
        raise Refused("too_large", "The parent's conversation is over the limit of 16 MB. Pass a part of it.")
    return conversation and conversation.encode(errors="replace").decode()


def _host_tools(engine: Engine, parent: Parent | None, *, is_confined: bool) -> tuple[str, ...] | None:
    """A host's own tools work in the host's folder, outside any worktree or sandbox."""
    if not is_in_a_host(engine):
        return None
    tools = engine.host_tools() if parent is None or parent.tools is None else parent.tools
    return tuple(tool for tool in tools if not is_confined or tool in grants.READ_ONLY_TOOLS)


def _tags(given: object, redact: Callable[[str], str]) -> dict[str, str]:
    tags = {} if given is None else given
    if not isinstance(tags, Mapping) or not all(isinstance(each, str) for pair in tags.items() for each in pair):
        raise Refused("usage", '`tags` must map strings to strings, such as {"team": "search"}.')
    if len(tags) > _MOST_TAGS or any(len(value) > 200 or not re.fullmatch(_TAG, key) for key, value in tags.items()):
        raise Refused(
            "usage",
            f"A run takes {_MOST_TAGS} tags. A key has up to 64 letters, digits, dots, dashes and underscores, "
            "and a value up to 200 characters.",
        )
    return {key: redact(value.encode(errors="replace").decode()) for key, value in tags.items()}


def _models(decision: Decision, catalogue: Catalogue) -> dict[str, Model]:
    refs = [*decision.models, decision.parent and decision.parent.model]
    return {ref: model for ref in refs if ref and (model := catalogue.get(ref))}


def _with_limits(job: Job, options: LimitOptions, settings: Settings) -> Job:
    """The request's limits over the job's, and what it means for them that a model has no price."""
    turns, seconds, cost = options.get("max_turns"), options.get("max_time"), options.get("max_cost")
    for flag, value, kinds in (("turns", turns, (int,)), ("time", seconds, (int, float)), ("cost", cost, (int, float))):
        if value is not None and (type(value) not in kinds or not 0 < value < math.inf):
            what = "a whole number" if flag == "turns" else "a number"
            raise Refused("usage", f"--max-{flag} must be {what} above 0, not {value!r}.")
    limits = Limits(
        turns or job.limits.turns, seconds or job.limits.seconds, cost or job.limits.cost, settings.budget_daily_cost
    )
    refs = (*job.decision.models, *([job.review.decision.model] if job.review else ()))
    unpriced = next((ref for ref in refs if not is_priced(job.models[ref])), None)
    if unpriced and cost:
        raise Refused(
            "no_price",
            f"--max-cost cannot hold, since {unpriced} has no price. "
            "Use --max-turns or --max-time, or give the model a `cost` in models.json.",
        )
    caps = {"max_cost": limits.cost, "budget_cost": settings.budget_cost, "budget_daily_cost": limits.daily_cost}
    unheld = [name for name, value in caps.items() if value]
    warnings = [f"{' and '.join(unheld)} cannot hold on {unpriced}, which has no price."] if unpriced and unheld else []
    return job._replace(limits=limits, warnings=(*job.warnings, *warnings))
