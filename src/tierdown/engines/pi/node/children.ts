/** Serves the owner's `child.*` messages. The extension and `serve.ts` both run their children through this. */

import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { type Channel, messageOf, unlessAborted } from "./channel.ts";
import { fingerprint, knownKeys, redactor, secretVariables } from "./keys.ts";
import { type Child, Fault, type FaultReport, type Launch } from "./launch.ts";
import { runSession } from "./session.ts";

export function serveChildren(channel: Channel, host: AgentSession, hostIsParent: boolean): void {
	const running = new Map<number, AbortController>();
	const announced = new Set<string>();
	const variables = secretVariables(host);

	async function run(child: Child): Promise<string> {
		const { provider, model: id } = child.launch;
		const model = host.modelRuntime.getPhysicalModel(provider, id);
		if (!model) throw new Fault({ kind: "unavailable", message: `Pi has no model ${provider}/${id}.` });
		const keys = await knownKeys(host, variables, model, child.signal);
		for (const key of keys) {
			if (!announced.has(key)) channel.notify("key", fingerprint(key));
			announced.add(key);
		}
		child.redact = redactor(keys);
		return runSession(child, model);
	}

	channel.handlers.set("child.start", async (launch: Launch) => {
		const stop = new AbortController();
		const child: Child = {
			launch,
			host,
			hostIsParent,
			signal: stop.signal,
			redact: (text) => text,
			tell: (method, params) => channel.notify(`child.${method}`, { child: launch.child, ...params }),
			ask: (method, params) =>
				unlessAborted(channel.request(`child.${method}`, { child: launch.child, ...params }), stop.signal),
		};
		running.set(launch.child, stop);
		try {
			child.tell("end", { text: await run(child) });
		} catch (error) {
			const fault: FaultReport = error instanceof Fault ? error.report : { kind: "engine", message: messageOf(error) };
			child.tell("end", { fault: { ...fault, message: child.redact(fault.message) } });
		} finally {
			running.delete(launch.child);
		}
	});
	channel.handlers.set("child.stop", ({ child }) => running.get(child)?.abort());
	void channel.closed.then(() => running.forEach((stop) => stop.abort()));
}
