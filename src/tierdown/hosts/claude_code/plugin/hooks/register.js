// Sets a child's model as it starts, and moves it to another while it runs, which no hook can.
// `mod.py` decides everything, and the hooks run the check.
// No handler changes a request of the parent's. When tierdown cannot be reached, each passes its event on unchanged.
const COMMAND = ["tierdown"]
const LONGEST_WAIT_MS = 600_000 // that the host allows, for an answer that may need a check
const SLOW_CHECK_MS = 2000
const CHILD = { agentId: /./ }

// By child: the model and effort to ask for, whether those may be out of date, and whether that model has answered.
const children = new Map()
let pane // if this Claude Code is a teammate in a pane of its own: its id, and its lead's session
const pastABudget = new Set() // the children that were refused, whose stop no hook is to judge

async function ask($, about, fields) {
  try {
    const event = { hook_event_name: "Mod", about, session_id: await $.session.id(), ...fields }
    const options = { stdin: JSON.stringify(event), timeoutMs: LONGEST_WAIT_MS }
    const { stdout } = await $.process.run([...COMMAND, "hook", "claude"], options)
    const answer = JSON.parse(stdout || "{}")
    if (answer.log) $.ui.log(answer.log)
    if (answer.status) $.ui.status(answer.status)
    return answer
  } catch {
    return {}
  }
}

// Adding up the spend reads transcripts, so nothing waits for it.
function showStatus($) {
  void ask($, "status", {})
}

// Ends a child's turn with these words, and asks no model.
async function* answerWith({ turnId, index }, text) {
  const end = { stopReason: "end_turn", usage: null }
  yield { kind: "text", index: 0, text }
  yield { kind: "stop", ...end }
  return { turnId, index, answer: text, toolUses: [], ...end }
}

async function* step($, e, next) {
  const who = e.agentId ? { agent_id: e.agentId } : pane
  if (!who) return yield* next(e)
  const facts = { ...who, model: e.model, effort: e.effort }
  let child = children.get(who.agent_id)
  if (!child || child.isStale) {
    const answer = await ask($, "step", facts)
    if (answer.refusal) {
      pastABudget.add(e.agentId)
      return yield* answerWith(e, answer.refusal)
    }
    child = { option: answer.option, asksAgain: answer.ask_again }
    children.set(who.agent_id, child)
    showStatus($)
  }
  for (;;) {
    // A refusal comes as the engine's own chunks. They are held back until the model is seen to answer.
    const stream = next({ ...e, ...child.option })
    const held = []
    let piece
    while (!(piece = await stream.next()).done) {
      held.push(piece.value)
      child.hasAnswered ||= piece.value.kind !== "engine"
      if (child.hasAnswered) yield* held.splice(0)
    }
    const result = piece.value
    const other = !child.hasAnswered && !next.signal.aborted && (await ask($, "refused", facts)).option
    if (other) {
      child.option = other
      continue
    }
    // The child is about to stop, and its check may move it up.
    const isStopping = result.stopReason !== "tool_use" || result.toolUses.some((use) => use.name === "SubagentHandback")
    child.isStale = isStopping || child.asksAgain
    yield* held
    return result
  }
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    await $.env.set("TIERDOWN_MOD", "1")
    if (await $.env.get("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS")) pane = (await ask($, "pane", {})).pane
    const description = "This conversation's subagents, with their outcome, cost and id"
    await $.command.register({ name: "tierdown", description, immediate: true })
    return next(e)
  })
  on("command.run", { command: "tierdown" }, async ($) => {
    const { text } = await ask($, "list", {})
    return { text: text ?? "tierdown did not answer. Run: tierdown doctor", isTextDisplayOnly: true }
  })
  on("agent.spawn", async ($, e, next) => {
    if (e.resume) return next(e)
    const facts = { call: e.tool_use_id, agent_type: e.subagentType, cwd: await $.session.cwd() }
    const { model, deny } = await ask($, "spawn", { ...facts, is_unseen: Boolean(e.workflow) })
    if (deny) return { deny }
    return next(model && !e.model ? { ...e, model } : e)
  })
  on("classic.SubagentStop", async ($, e, next) => {
    if (pastABudget.delete(e.agent_id)) return {}
    const slow = $.clock.after(SLOW_CHECK_MS, () => showStatus($))
    try {
      return await next(e)
    } finally {
      slow.cancel()
    }
  })
  on("session.end", async ($, e, next) => {
    $.ui.status(undefined)
    if (e.reason === "unload") await $.env.set("TIERDOWN_MOD", undefined)
    return next(e)
  })
  on("turn.step", step)
  on("turn.complete", CHILD, async ($, e, next) => {
    children.delete(e.agentId)
    showStatus($)
    return next(e)
  })
  on("session.receive", { origin: { teammate: /./ } }, async ($, e, next) => {
    const { note } = await ask($, "teammate", { name: e.origin.teammate })
    return next(note ? { ...e, text: `${e.text}\n\n${note}` } : e)
  })
  on("agent.report", async ($, e, next) => {
    const { note } = await ask($, "report", { agent_id: e.agentId, status: e.status })
    const report = await next(e)
    if (note) showStatus($)
    return note && report.consumed === undefined ? { text: `${report.text}\n\n${note}` } : report
  })
}
