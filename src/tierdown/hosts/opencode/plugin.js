// Steps OpenCode's `task` children down, has them checked, and prompts a failed one again on a higher model.
// `hook.py` decides everything. When tierdown cannot be reached, each handler leaves its event unchanged.
import { execFile } from "node:child_process"

const COMMAND = ["tierdown"]

export const Tierdown = async ({ client, directory }) => {
  // A project's copy and the user's get the same client, and only the first acts.
  const served = (globalThis[Symbol.for("tierdown")] ??= new WeakSet())
  if (served.has(client)) return {}
  served.add(client)

  const models = new Map() // by session, that of its latest message
  const tasks = new Map() // by call, its session and the way to interrupt it
  const launched = new Map() // by child, the fields that name it
  let noting = Promise.resolve() // a child's error, which the next launch must know of
  const continued = new Set() // the children that this plugin is prompting

  const ask = (name, fields, signal) =>
    new Promise((resolve) => {
      const [program, ...words] = [...COMMAND, "hook", "opencode"]
      const child = execFile(program, words, { cwd: directory, signal }, (_, output) => resolve(output))
      child.stdin.on("error", () => {})
      child.stdin.end(JSON.stringify({ hook_event_name: name, cwd: directory, ...fields }))
    }).then((output) => {
      const answer = JSON.parse(output || "{}")
      if (answer.toast) client.tui.showToast({ body: answer.toast }).catch(() => {})
      return answer
    })

  async function launch({ sessionID }, { message, parts }) {
    const { parentID } = (await client.session.get({ path: { id: sessionID } })).data
    if (![...tasks.values()].some((task) => task.session === parentID)) return
    const parent = models.get(parentID) ?? message.model
    const [{ data: known }, { data: agents }] = await Promise.all([client.config.providers(), client.app.agents()])
    const offered = Object.entries(known.providers.find((each) => each.id === parent.providerID).models)
    const { model, variant } = agents.find((each) => each.name === message.agent) ?? {}
    launched.set(sessionID, { session_id: parentID, agent_id: sessionID, agent_type: message.agent })
    await noting
    const answer = await ask("Launch", {
      ...launched.get(sessionID),
      parent,
      own: { model, variant },
      variants: Object.fromEntries(offered.map(([id, each]) => [id, Object.keys(each.variants ?? {})])),
    })
    Object.assign(message.model, answer.model)
    const text = parts.find((part) => part.type === "text")
    if (text && answer.brief) text.text += `\n\n${answer.brief}`
  }

  async function finish(output, signal) {
    const path = { id: output.metadata.sessionId }
    if (!launched.has(path.id)) return
    signal.addEventListener("abort", () => client.session.abort({ path }).catch(() => {}))
    let last = (await client.session.messages({ path, query: { limit: 1 } })).data.at(-1)
    for (let was_continued = false; !signal.aborted; was_continued = true) {
      const text = last.parts.findLast((part) => part.type === "text")?.text ?? ""
      const facts = { ...launched.get(path.id), error: last.info.error }
      const answer = await ask("Stop", { ...facts, text, was_continued, result: output.output }, signal)
      if (!answer.prompt) return void (output.output = answer.result ?? output.output)
      const { variant, ...model } = { ...models.get(path.id), ...answer.model }
      const body = { agent: last.info.agent, model, variant, parts: [{ type: "text", text: answer.prompt }] }
      continued.add(path.id)
      last = (await client.session.prompt({ path, body }).finally(() => continued.delete(path.id))).data
    }
  }

  return {
    "chat.message": async (input, output) => {
      if (tasks.size && !continued.has(input.sessionID)) await launch(input, output).catch(() => {})
      models.set(input.sessionID, output.message.model)
    },
    "tool.execute.before": async ({ tool, sessionID, callID }) => {
      if (tool === "task") tasks.set(callID, { session: sessionID, interrupt: new AbortController() })
    },
    "tool.execute.after": async (input, output) => {
      const task = tasks.get(input.callID)
      if (!task || output?.metadata?.background) return
      await finish(output, task.interrupt.signal).catch(() => {})
      tasks.delete(input.callID)
    },
    event: async ({ event }) => {
      const { sessionID, error } = event.properties ?? {}
      if (event.type === "session.error" && launched.has(sessionID) && !continued.has(sessionID)) {
        noting = ask("Error", { ...launched.get(sessionID), error }).catch(() => {})
      }
      for (const [call, task] of event.type === "session.idle" ? tasks : []) {
        if (task.session !== sessionID) continue
        task.interrupt.abort()
        tasks.delete(call)
      }
    },
  }
}
