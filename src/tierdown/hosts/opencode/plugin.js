// Steps OpenCode's children down, has them checked, and prompts a failed one again on a higher model.
// `hook.py` decides everything. When tierdown cannot be reached, each handler leaves its event unchanged.
// OpenCode 1 calls `server`, and OpenCode 2 calls `setup`.
import { execFile } from "node:child_process"

const COMMAND = ["tierdown"]
const SLOW_CHECK_MS = 3000
const NO_ANSWER = "tierdown did not answer. Run: tierdown doctor"
const ABOUT_THE_COMMAND = "This conversation's subagents, with their outcome, cost and id"

function askHook(directory, name, fields, signal) {
  return new Promise((resolve) => {
    const [program, ...words] = [...COMMAND, "hook", "opencode"]
    const child = execFile(program, words, { cwd: directory, signal }, (_, output) => resolve(output))
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify({ hook_event_name: name, cwd: directory, ...fields }))
  })
    .then((output) => JSON.parse(output || "{}"))
    .catch(() => ({}))
}

async function server({ client, directory }) {
  // A project's copy and the user's get the same client, and only the first acts.
  const served = (globalThis[Symbol.for("tierdown")] ??= new WeakSet())
  if (served.has(client)) return {}
  served.add(client)

  const models = new Map() // by session, that of its latest message
  const tasks = new Map() // by call, its session, its arguments and the way to interrupt it
  const launched = new Map() // by child, the fields that name it
  let noting = Promise.resolve() // a child's error, which the next launch must know of
  const continued = new Set() // the children that this plugin is prompting

  const toast = (body) => body && client.tui.showToast({ body }).catch(() => {})

  async function ask(name, fields, signal) {
    const answer = await askHook(directory, name, fields, signal)
    toast(answer.toast)
    return answer
  }

  async function launch(names, fields) {
    const parent = models.get(names.session_id) ?? fields.model
    const [{ data: known }, { data: agents }] = await Promise.all([client.config.providers(), client.app.agents()])
    const offered = Object.entries(known.providers.find((each) => each.id === parent.providerID).models)
    const { model, variant } = agents.find((each) => each.name === names.agent_type) ?? {}
    const variants = Object.fromEntries(offered.map(([id, each]) => [id, Object.keys(each.variants ?? {})]))
    launched.set(names.agent_id, names)
    await noting
    return ask("Launch", { ...names, ...fields, parent, own: { model, variant }, variants })
  }

  // Returns the refusal, if the child may not start.
  async function start(sessionID, { message, parts }) {
    const { parentID } = (await client.session.get({ path: { id: sessionID } })).data
    const calls = [...tasks.values()].filter((task) => task.session === parentID)
    if (!calls.length) return
    const text = parts.find((part) => part.type === "text")
    const { description } = calls.find((task) => task.args.prompt === text?.text)?.args ?? {}
    const names = { session_id: parentID, agent_id: sessionID, agent_type: message.agent }
    const answer = await launch(names, { model: message.model, description, prompt: text?.text })
    Object.assign(message.model, answer.model)
    if (text && answer.brief) text.text += `\n\n${answer.brief}`
    return answer.refusal
  }

  async function prompt(id, last, chosen, text) {
    const { providerID, modelID } = last.info
    const { variant, ...model } = { providerID, modelID, ...models.get(id), ...chosen }
    const body = { agent: last.info.agent, model, variant, parts: [{ type: "text", text }] }
    continued.add(id)
    return (await client.session.prompt({ path: { id }, body }).finally(() => continued.delete(id))).data
  }

  // A new child for the same task, with the same permissions as the one that failed.
  async function startAfresh(failed, task) {
    const { parentID, title, permission } = (await client.session.get({ path: { id: failed } })).data
    const { id } = (await client.session.create({ body: { parentID, title, permission } })).data
    const { description, prompt } = task.args
    const answer = await launch({ ...launched.get(failed), agent_id: id }, { retries: failed, description, prompt })
    return { id, model: answer.model, text: `${prompt}\n\n${answer.brief}` }
  }

  async function finish(output, task) {
    const { signal } = task.interrupt
    const first = output.metadata.sessionId
    let id = first
    if (!launched.has(id)) return
    signal.addEventListener("abort", () => client.session.abort({ path: { id } }).catch(() => {}))
    let last = (await client.session.messages({ path: { id }, query: { limit: 1 } })).data.at(-1)
    for (let was_continued = false; !signal.aborted; was_continued = true) {
      const text = last.parts.findLast((part) => part.type === "text")?.text ?? ""
      const facts = { ...launched.get(id), error: last.info.error, text, was_continued }
      const checking = { title: "tierdown", message: `Checking the work of "${task.args.description}"`, variant: "info" }
      const slow = setTimeout(toast, SLOW_CHECK_MS, checking)
      const answer = await ask("Stop", { ...facts, result: output.output.replaceAll(first, id) }, signal)
      clearTimeout(slow)
      if (answer.afresh) {
        const next = await startAfresh(id, task)
        id = next.id
        last = await prompt(id, last, next.model, next.text)
      } else if (answer.prompt) {
        last = await prompt(id, last, answer.model, answer.prompt)
      } else {
        output.output = answer.result ?? output.output
        return
      }
    }
  }

  // Shows the children in a message that no model gets. A parent that is at work would answer even that one.
  async function list(id) {
    const { text = NO_ANSWER } = await ask("List", { session_id: id })
    if ((await client.session.status()).data[id]) return toast({ title: "tierdown", message: text, variant: "info" })
    const messages = (await client.session.messages({ path: { id } })).data
    const asked = messages.findLast(({ info }) => info.role === "user")?.info
    const { variant, ...model } = asked?.model ?? {}
    const asBefore = asked && { agent: asked.agent, model, variant }
    const body = { ...asBefore, noReply: true, parts: [{ type: "text", text, ignored: true }] }
    await client.session.prompt({ path: { id }, body })
  }

  return {
    config: async (config) => {
      config.command = { ...config.command, tierdown: { description: ABOUT_THE_COMMAND, template: "" } }
    },
    "command.execute.before": async ({ command, sessionID }) => {
      if (command !== "tierdown") return
      await list(sessionID)
      throw new Error("tierdown has answered the command.") // nothing else keeps a command from the model
    },
    "chat.message": async (input, output) => {
      const isALaunch = tasks.size && !continued.has(input.sessionID)
      const refusal = isALaunch && (await start(input.sessionID, output).catch(() => {}))
      if (refusal) throw new Error(refusal)
      models.set(input.sessionID, output.message.model)
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (tool === "task") tasks.set(callID, { session: sessionID, args, interrupt: new AbortController() })
    },
    "tool.execute.after": async (input, output) => {
      const task = tasks.get(input.callID)
      if (!task || output?.metadata?.background) return
      await finish(output, task).catch(() => {})
      tasks.delete(input.callID)
    },
    event: async ({ event }) => {
      const { sessionID, error } = event.properties ?? {}
      if (event.type === "session.error" && launched.has(sessionID) && !continued.has(sessionID)) {
        noting = ask("Error", { ...launched.get(sessionID), error })
      }
      for (const [call, task] of event.type === "session.idle" ? tasks : []) {
        if (task.session !== sessionID) continue
        task.interrupt.abort()
        tasks.delete(call)
      }
    },
  }
}

async function setup(context) {
  const ask = (name, fields, signal) => askHook(context.location.directory, name, fields, signal)
  const briefs = new Map() // by child, what to add to its first prompt
  const models = new Map() // by session, that of its latest request. A session on the default model names none itself

  // A project's copy and the user's see the same calls, and only the first acts.
  const served = (globalThis[Symbol.for("tierdown calls")] ??= new Set())

  const reference = (parent, { modelID, variant }) => {
    const level = variant && variant !== "default" ? `#${variant}` : ""
    return modelID && `${parent.providerID}/${modelID}${level}`
  }

  async function route(input, names, retries) {
    const [session, agents, known] = await Promise.all([
      context.session.get({ sessionID: names.session_id }),
      context.agent.list(),
      context.model.list(),
    ])
    const { providerID, id, variant } = session.model ?? models.get(names.session_id)
    const offered = known.data.filter((each) => each.providerID === providerID && each.enabled !== false)
    const own = agents.data.find((each) => each.id === input.agent)?.model
    const parent = { providerID, modelID: id, variant }
    const answer = await ask("Route", {
      ...names,
      description: input.description,
      prompt: input.prompt,
      named: input.model,
      retries,
      parent,
      own: { model: own && { providerID: own.providerID, modelID: own.id }, variant: own?.variant },
      variants: Object.fromEntries(offered.map((each) => [each.id, each.variants.map((level) => level.id)])),
    })
    return { ...answer, parent }
  }

  // Runs the tool once. `names.agent_id` is set as soon as the child exists.
  async function attempt(run, input, call, names, isNew) {
    const progress = async (update) => {
      if (update.sessionID && !names.agent_id) names.agent_id = update.sessionID
      if (isNew && names.agent_id) {
        isNew = false
        briefs.set(names.agent_id, (await ask("Start", names)).brief)
      }
      return call.progress(update)
    }
    try {
      return { result: await run(input, { ...call, progress }) }
    } catch (thrown) {
      return { thrown }
    }
  }

  async function followInTheBackground(names) {
    await context.session.wait({ sessionID: names.agent_id })
    const { note } = await ask("Stop", { ...names, is_over: true })
    if (note) await context.session.synthetic({ sessionID: names.session_id, text: note })
  }

  async function delegate(run, input, call, retries) {
    const names = { session_id: call.sessionID, call: call.id, agent_type: input.agent, agent_id: input.sessionID }
    const routed = await route(input, names, retries).catch(() => ({}))
    if (routed.refusal) throw new Error(routed.refusal)
    const model = reference(routed.parent, routed.model ?? {}) ?? input.model
    let { result, thrown } = await attempt(run, { ...input, ...(model && { model }) }, call, names, true)
    if (result && input.background) {
      followInTheBackground(names).catch(() => {})
      return result
    }
    while (names.agent_id && !call.signal.aborted) {
      const answer = await ask("Stop", { ...names, text: result?.output.output, has_failed: !result }, call.signal)
      if (answer.afresh) return delegate(run, { ...input, sessionID: undefined }, call, names.agent_id)
      if (!answer.prompt) {
        if (result && answer.note) result = { ...result, content: `${result.content}\n\n${answer.note}` }
        break
      }
      const higher = reference(routed.parent, answer.model)
      const again = { ...input, sessionID: names.agent_id, prompt: answer.prompt, ...(higher && { model: higher }) }
      ;({ result, thrown } = await attempt(run, again, call, names, false))
    }
    if (!result) throw thrown
    return result
  }

  await context.tool.transform((tools) => {
    tools.update("subagent", (tool) => {
      const run = tool.execute
      tool.execute = (input, call) => {
        if (served.has(call.id)) return run(input, call)
        served.add(call.id)
        return delegate(run, input, call).finally(() => served.delete(call.id))
      }
    })
  })
  await context.session.hook("context", ({ sessionID, model }) => void models.set(sessionID, model))
  await context.session.hook("prompt", ({ sessionID, prompt }) => {
    if (briefs.get(sessionID)) prompt.text += `\n\n${briefs.get(sessionID)}`
    briefs.delete(sessionID)
  })
  await context.command.transform((commands) => {
    commands.add({
      name: "tierdown",
      description: ABOUT_THE_COMMAND,
      execute: async ({ sessionID }) => {
        const { text = NO_ANSWER } = await ask("List", { session_id: sessionID })
        await context.session.synthetic({ sessionID, text, description: text, resume: false })
      },
    })
  })
}

export default { id: "tierdown", server, setup }
