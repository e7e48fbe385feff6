/**
 * Background results, as messages to the parent. A result stays in `Runs` until Pi can take it at once, because
 * Escape empties Pi's own queues, and all results that are ready share one message.
 */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Runs } from "./runs.ts";

export const RESULT_MESSAGE = "subagent";
/** Milliseconds that a result waits for those of children that are still running. */
const GATHER = 1000;

export class Delivery {
	private readonly pi: ExtensionAPI;
	private readonly runs: Runs;
	private readonly isIdle: () => boolean;
	private timer: NodeJS.Timeout | undefined;
	private closed = false;

	constructor(pi: ExtensionAPI, runs: Runs, isIdle: () => boolean) {
		this.pi = pi;
		this.runs = runs;
		this.isIdle = isIdle;
		// After tool calls the parent makes another call anyway, so results ride along for nothing.
		pi.on("turn_end", (event) => void (event.toolResults.length && this.send(false)));
		pi.on("agent_before_settle", async (_event, ctx) => {
			if (ctx.hasUI) return;
			await runs.allEnded(); // `pi -p` exits once it has settled
			return this.send(false) ? { continue: true } : undefined;
		});
		// A user who has just pressed Escape does not want another turn.
		pi.on("agent_settled", (event) => void (event.aborted ? this.send(false) : this.schedule()));
	}

	schedule(): void {
		if (this.closed || !this.runs.hasResults) return;
		if (!this.runs.active.length) this.wakeIn(0);
		else if (!this.timer) this.wakeIn(GATHER);
	}

	/** From here on nothing wakes the parent. */
	stop(): void {
		this.closed = true;
		clearTimeout(this.timer);
	}

	send(mayWake: boolean): boolean {
		const reports = this.runs.takeAll();
		if (!reports.length) return false;
		const content = reports.map((report) => report.text).join("\n\n---\n\n");
		const details = { runs: reports.map((report) => report.run) };
		const triggerTurn = mayWake && reports.some((report) => !report.by_user);
		this.pi.sendMessage({ customType: RESULT_MESSAGE, content, details, display: true }, { triggerTurn });
		return true;
	}

	private wakeIn(delay: number): void {
		clearTimeout(this.timer);
		this.timer = setTimeout(() => {
			this.timer = undefined;
			try {
				if (this.isIdle()) this.send(true);
				else if (this.runs.hasResults) this.wakeIn(GATHER); // a compaction ends with no event of the agent's
			} catch {
				this.stop(); // the session was replaced; an exception in a timer would end Pi
			}
		}, delay);
	}
}
