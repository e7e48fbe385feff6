/** tierdown's Pi extension. It holds no policy: it tells the tierdown process what the parent is, and runs what it is told. */

import type { AgentSession, ExtensionAPI, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { unlessAborted } from "../../../engines/pi/node/channel.ts";
import { sessionOf } from "../../../engines/pi/node/host.ts";
import { Bridge } from "./bridge.ts";
import { Command } from "./command.ts";
import { Delivery } from "./delivery.ts";
import { approveCheck, conversationOf } from "./parent.ts";
import { Runs } from "./runs.ts";
import { type Declaration, roomForAgents, subagentTool } from "./tool.ts";
import { Widget } from "./widget.ts";

const PRESENT = "tierdown:present";
/** Milliseconds for which a prompt waits for the list of agents. */
const LISTING_WAIT = 15_000;

/** `command` starts tierdown. The installer writes it into the file that Pi loads. */
export function activate(pi: ExtensionAPI, command: string[], declared: Declaration): void {
	// The Pi of `--engine pi` has only children in it, and they cannot delegate.
	if (process.env.TIERDOWN_PI_FD || isAlreadyLoaded(pi)) return;
	let session: AgentSession | undefined;
	const host = () => (session ??= sessionOf(pi));
	const runs = new Runs(pi);
	const widget = new Widget(runs);
	const delivery = new Delivery(pi, runs, () => host().isIdle);
	const bridge = new Bridge(command, host, {
		handlers: {
			progress: ({ run }) => runs.progress(run),
			ended: (report) => runs.ended(report),
			conversation: () => conversationOf(host()),
			approve_check: (check) => approveCheck(host(), check.call, check.command),
		},
		lost: (reason) => runs.lost(reason),
	});
	runs.changed = () => {
		widget.update();
		delivery.schedule();
	};

	let agents = "";
	// With the type argument left to inference, the compiler spends most of its time on this call.
	const register = (description: string) =>
		pi.registerTool<ToolDefinition["parameters"]>(subagentTool({ ...declared, description }, host, bridge, runs));
	register(declared.description);
	const subagents = new Command(pi, host, bridge, runs, widget);
	pi.registerCommand("subagents", {
		description: "Launch, watch, steer, cancel or undo a subagent",
		getArgumentCompletions: (typed) => subagents.complete(typed),
		handler: (args, ctx) => subagents.run(args, ctx),
	});
	pi.registerCommand("tierdown", {
		description: "This conversation's subagents, with their outcome, cost and id",
		handler: async (_args, ctx) => subagents.list(ctx),
	});
	pi.on("session_start", (_event, ctx) => widget.open(ctx));
	pi.on("before_agent_start", async (event) => {
		if (event.messageType !== "user" || !pi.getActiveTools().includes("subagent")) return;
		widget.dismissEnded();
		// If this fails, a call of the tool says why. Until then Pi carries on.
		const listing = bridge.request<{ text: string }>("agents", { room: roomForAgents(declared) });
		const listed = await unlessAborted(listing, AbortSignal.timeout(LISTING_WAIT)).catch(() => undefined);
		if (!listed || listed.text === agents) return;
		agents = listed.text;
		register(`${declared.description} Agents:\n${agents}`);
	});
	pi.on("session_shutdown", async () => {
		delivery.stop();
		widget.close();
		await bridge.close();
		runs.lost("Pi's session ended.");
		delivery.send(false); // kept in the session, for when it is opened again
	});
}

/** The user and the project may both have installed the extension. */
function isAlreadyLoaded(pi: ExtensionAPI): boolean {
	const probe = { found: false };
	pi.events.emit(PRESENT, probe);
	if (!probe.found) pi.events.on(PRESENT, (other) => void ((other as typeof probe).found = true));
	return probe.found;
}
