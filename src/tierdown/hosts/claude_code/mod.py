"""What the mod, `plugin/hooks/register.js`, asks: a child's model, the parent's note, and what to show the user.

Where the mod is loaded, the launch hook decides and changes no call. The mod sets the model as the child is spawned,
after every hook has had its say, and the effort with each request. A child that no `Agent` call launches, as a
workflow's or a forked skill's, is routed at its first request.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tierdown.api.routing import Router
from tierdown.base.types import Json
from tierdown.config.agents.spelling import fold
from tierdown.decide.hosts import CHOSEN, HostCall, Named, Offer
from tierdown.hosts.claude_code import ends, files
from tierdown.hosts.claude_code.aliases import bare_id
from tierdown.hosts.claude_code.launch import effort_of, read_launch, with_offer
from tierdown.hosts.events import required, text_of
from tierdown.hosts.hooks import following, launching, wording
from tierdown.hosts.hooks.likely_prices import with_likely_prices
from tierdown.hosts.hooks.state import sessions
from tierdown.hosts.hooks.state.launches import HostLaunch
from tierdown.hosts.hooks.state.records import Cause, HostChild, Sighting
from tierdown.hosts.hooks.state.sessions import Session


def answer(event: Json) -> Json | None:
    session = Session("claude", required(event, "session_id")).load()
    about = required(event, "about")
    if about in _ABOUT_THE_SESSION:
        return _ABOUT_THE_SESSION[about](session, event)
    child = session.child(required(event, "agent_id"))
    if child is None:  # no hook saw it start
        return None
    return _ABOUT_A_CHILD[about](child, event)


def _status(session: Session, event: Json) -> Json:
    from tierdown.hosts.hooks import overview

    return {"status": overview.status_line(session)}


def _list(session: Session, event: Json) -> Json:
    from tierdown.hosts.hooks import overview

    return {"text": overview.listing(session)}


def _spawn(session: Session, event: Json) -> Json:
    """The model that the launch hook has chosen. A spawn that no hook has seen still counts towards the budgets."""
    call = text_of(event, "call")
    launch = session.launch(call) if call else None
    if launch:
        is_as_launched = fold(required(event, "agent_type")) in (fold(launch.agent), "teammate")
        return {"model": launch.held["model"]} if launch.held and is_as_launched else {}
    if not event.get("is_unseen"):
        return {}
    asked = launching.Call("claude", required(event, "cwd"), required(event, "agent_type"))
    with sessions.editing("claude", session.id) as edited:
        refusal = launching.admit(Router(asked.workspace), edited, asked)
    return {"deny": f"tierdown: {refusal}"} if refusal else {}


def _teammate(session: Session, event: Json) -> Json:
    """A teammate makes no report. What its lead should know goes with its next message."""
    prefix = f"a{required(event, 'name')}-"
    theirs = {note.child for note in session.notes if note.child.startswith(prefix)}
    notes = [note for child in theirs for note in following.notes_about("claude", session.id, child)]
    return {"note": wording.for_the_parent(notes), "log": wording.for_the_user(notes)}


def _pane(session: Session, event: Json) -> Json:
    """How the mod is to name its own session's requests, if they are a teammate's."""
    from tierdown.hosts.claude_code import panes

    teammate = panes.teammate_of(session.id, os.getppid())
    return {"pane": {"agent_id": teammate.id, "session_id": teammate.leads_session}} if teammate else {}


def _report(child: HostChild, event: Json) -> Json:
    """A child that has completed with no stop has reached its limit of turns."""
    cause = Cause("max_turns") if event.get("status") == "completed" else Cause()
    ends.close(child, cause)
    notes = following.notes_about("claude", child.session, child.id)
    return {"note": wording.for_the_parent(notes), "log": wording.for_the_user(notes)}


def _refused(child: HostChild, event: Json) -> Json | None:
    moved = following.fall_back("claude", child.session, child.id)
    return {"option": _option(moved), "log": wording.climbed(moved)} if moved else None


def _step(child: HostChild, event: Json) -> Json:
    """The option for the child's next request. While it leads, the mod is to ask before every request."""
    if not child.in_place:
        if refusal := _admit_a_skill(child):
            return {"refusal": f"tierdown: {refusal}"}
        child, news = _take_over(child, event)
    elif _is_leading(child):
        from tierdown.hosts.hooks.work import leading

        tokens = files.conversation_tokens(files.session_transcript(child.transcript), child.id)
        child, news = leading.before_a_request(child, tokens)
    else:
        news = following.news_of_a_climb(child)
    return {"option": _option(child), "log": news, "ask_again": _is_leading(child)}


def _admit_a_skill(child: HostChild) -> str | None:
    """A forked skill has neither a call nor a spawn, so its first request is what counts, and what is refused."""
    facts = files.child_facts(files.find_transcript(child.transcript))
    if facts.get("inWorkflowRun"):
        return None
    with following.changing(_sighting(child, facts)) as (session, child):
        child = session.keep(child)
        call = launching.Call("claude", child.workspace, child.agent)
        refusal = None if child.launch else launching.admit(Router(child.workspace), session, call)
    if refusal:  # it has ended before it began
        following.close("claude", child.session, child.id, Cause("error", refusal))
    return refusal


def _is_leading(child: HostChild) -> bool:
    return child.launch is not None and child.launch.is_leading


_ABOUT_THE_SESSION: Mapping[str, Callable[[Session, Json], Json]] = {
    "status": _status,
    "list": _list,
    "spawn": _spawn,
    "teammate": _teammate,
    "pane": _pane,
}
_ABOUT_A_CHILD: Mapping[str, Callable[[HostChild, Json], Json | None]] = {
    "step": _step,
    "refused": _refused,
    "report": _report,
}


def _option(child: HostChild) -> Json:
    model, level = child.option or (None, None)
    return {name: value for name, value in (("model", model), ("effort", level)) if value}


def _take_over(child: HostChild, event: Json) -> tuple[HostChild, str | None]:
    """Marks the child, at its first request, as one that climbs in place. Routes it too, if the hook could not."""
    facts = files.child_facts(files.find_transcript(child.transcript))
    with following.changing(_sighting(child, facts)) as (session, child):
        launch = child.launch or _unseen_launch(child, facts)
        note = launch.held["note"] if launch.held else None
        if not _stands(launch, child, facts):
            asked = launching.Call("claude", child.workspace, child.agent, has_mod=True)
            launch = launch._replace(decision=None, plan=(), rung=0, finisher=None)
            reader = _reader(launch, child, facts, event)
            launch, routed = launching.route(Router(child.workspace), session, asked, launch, reader)
            note = routed.note
        child = following.with_launch(session, child, _with_full_id(launch, required(event, "model")))
        child = session.keep(child._replace(in_place=True))
    return child, note


def _sighting(child: HostChild, facts: Json) -> Sighting:
    transcript = files.find_transcript(child.transcript)
    return Sighting("claude", child.session, child.id, child.agent, child.workspace, transcript, facts.get("toolUseId"))


def _unseen_launch(child: HostChild, facts: Json) -> HostLaunch:
    call = launching.Call("claude", child.workspace, child.agent, launcher=facts.get("parentAgentId"))
    return launching.launch_of(call._replace(description=str(facts.get("description") or "")))


def _stands(launch: HostLaunch, child: HostChild, facts: Json) -> bool:
    """Whether the launch hook has settled the child's model, for the call as it was then carried out."""
    if launch.held is None:
        return bool(launch.call)
    if launch.parent and not launch.plan:
        return False
    if facts.get("teamName"):  # for which Claude Code does not note what the call named
        return True
    return (
        fold(launch.agent) == fold(child.agent)
        and _named_model(facts) in (None, launch.held["model"], launch.held["named"][0])
        and effort_of(facts) in (None, launch.held["named"][1])
    )


def _named_model(facts: Json) -> str | None:
    """The model in the call that launched the child, or in its skill."""
    return None if facts.get("modelNotNamed") else text_of(facts, "model")


def _with_full_id(launch: HostLaunch, model: str) -> HostLaunch:
    """The host has already made an id of the first attempt's word, with its version and window."""
    if not (launch.option and launch.decision):
        return launch
    first = launch.option[0]
    if first not in model and launch.decision["model_reason"] in CHOSEN:
        return launch
    return launch._replace(plan=[(model if word == first else word, level) for word, level in launch.plan])


def _reader(launch: HostLaunch, child: HostChild, facts: Json, request: Json) -> launching.ReadLaunch:
    """Reads the launch from the child's first request, and from what Claude Code has noted of it."""
    conversation = files.session_transcript(child.transcript)
    if child.agent.lower() == files.FORK:
        return lambda router: _read_fork(router, launch, conversation, request)
    named = _named_model(facts)
    parent = None if named else required(request, "model")
    parent_effort = launch.parent_effort or files.transcript_effort(conversation, launch.launcher)
    effort = effort_of(facts)
    if facts.get("inWorkflowRun"):
        may_name_effort = _script_names_an_effort(child.transcript)
    else:  # a skill's effort shows only in the request, where another model's default would look the same
        may_name_effort = not launch.call and bool(named or effort_of(request) != (parent_effort or effort_of(request)))
    if may_name_effort:
        effort = effort_of(request)
    call = {
        "model": parent or files.transcript_model(conversation, launch.launcher) or request["model"],
        "effort": parent_effort or effort_of(request),
        "transcript_path": conversation,
        "tool_input": {"model": named, "effort": effort},
    }
    return lambda router: read_launch(router, call, child.agent)


def _script_names_an_effort(transcript: str) -> bool:
    """Claude Code does not note an effort that a workflow gives its child, and one may be the same as the parent's."""
    run = Path(transcript).parent
    scripts = Path(files.session_transcript(transcript)).with_suffix("") / "workflows/scripts"
    return any(b"effort" in script.read_bytes() for script in scripts.glob(f"*{run.name}.js"))


def _read_fork(router: Router, launch: HostLaunch, conversation: str, request: Json) -> tuple[HostCall, Offer]:
    model = required(request, "model")
    effort = effort_of(request)
    is_forced = files.is_on(os.environ, files.FORCE_VARIABLE)
    is_fixed = bool(os.environ.get(files.EFFORT_VARIABLE))
    fork = HostCall(
        launch.agent,
        model,
        effort,
        model=Named(bare_id(model), files.FORCE_VARIABLE) if is_forced else None,
        effort=Named(effort, files.EFFORT_VARIABLE) if effort and is_fixed else None,
        inherited_tokens=files.conversation_tokens(conversation, launch.launcher),
    )
    fork, offer = with_offer(router, fork)
    return fork, with_likely_prices(router, offer)
