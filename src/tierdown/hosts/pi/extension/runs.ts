/** This session's children: what they are doing, what they cost, and the results that the parent has yet to get. */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { unlessAborted } from "../../../engines/pi/node/channel.ts";
import type { Tokens } from "../../../engines/pi/node/launch.ts";

/** `usage` and `cost` count from this launch or resume. */
export interface RunView {
	id: string;
	agent: string;
	model: string;
	thinking: string | null;
	status: string;
	task: string;
	action: string;
	attempt: number;
	attempts: number;
	setback: string | null;
	verified: boolean | null;
	changes: string | null;
	started_at: number | null;
	ended_at: number | null;
	usage: Tokens;
	cost: number | null;
}

export interface Report {
	run: RunView;
	text: string;
	/** For the user: what was ignored in the settings files. */
	warnings?: string[];
	/** The user launched it, so the parent is not waiting for it. */
	by_user?: boolean;
}

export function isActive(run: RunView): boolean {
	return run.status === "queued" || run.status === "running";
}

export class Runs {
	readonly views = new Map<string, RunView>();
	/** Called after every change. */
	changed: () => void = () => {};
	private readonly pi: ExtensionAPI;
	/** A result is in here from its end until it is taken, by a tool call or for a message: that is "exactly once". */
	private readonly undelivered = new Map<string, Report>();
	private readonly waiting = new Map<string, Set<(report: Report) => void>>();
	private readonly quiet: (() => void)[] = [];

	constructor(pi: ExtensionAPI) {
		this.pi = pi;
	}

	get active(): RunView[] {
		return [...this.views.values()].filter(isActive);
	}

	get hasResults(): boolean {
		return this.undelivered.size > 0;
	}

	progress(run: RunView): void {
		this.views.set(run.id, run);
		this.changed();
	}

	/** The changes of a run that has ended were applied or undone. */
	revise({ id, action, changes }: RunView): void {
		const view = this.views.get(id);
		if (view && !isActive(view)) this.progress({ ...view, action, changes });
	}

	ended(report: Report): void {
		const { run } = report;
		this.views.set(run.id, run);
		const waiters = this.waiting.get(run.id);
		this.waiting.delete(run.id);
		if (waiters?.size) for (const waiter of waiters) waiter(report);
		else this.undelivered.set(run.id, report);
		if (!this.active.length) for (const resolve of this.quiet.splice(0)) resolve();
		this.bill(run);
		this.changed();
	}

	lost(reason: string): void {
		for (const run of this.active) {
			const text = `Subagent ${run.id} (${run.agent}) was interrupted. ${reason} Its work is saved: continue it with action "resume".`;
			this.ended({ run: { ...run, status: "interrupted", action: "", ended_at: Date.now() / 1000 }, text });
		}
	}

	/** The result of `id`, if the parent has not had it. */
	take(id: string): Report | undefined {
		const report = this.undelivered.get(id);
		this.undelivered.delete(id);
		return report;
	}

	takeAll(): Report[] {
		return [...this.undelivered.keys()].flatMap((id) => this.take(id) ?? []);
	}

	/** Take the result of `id` when it ends; undefined if it is not this session's to give. An abort leaves it for a message. */
	async wait(id: string, signal?: AbortSignal): Promise<Report | undefined> {
		const view = this.views.get(id);
		if (!view || !isActive(view)) return this.take(id);
		const waiters = this.waiting.get(id) ?? new Set();
		this.waiting.set(id, waiters);
		let waiter!: (report: Report) => void;
		try {
			return await unlessAborted(new Promise<Report>((resolve) => waiters.add((waiter = resolve))), signal);
		} finally {
			waiters.delete(waiter);
		}
	}

	async allEnded(): Promise<void> {
		if (this.active.length) await new Promise<void>((resolve) => this.quiet.push(resolve));
	}

	/** The only place where a child's cost enters Pi's total: tool results carry none. */
	private bill({ id, agent, model, usage, cost }: RunView): void {
		const { input, output, cache_read: cacheRead, cache_write: cacheWrite } = usage;
		const totalTokens = input + output + cacheRead + cacheWrite;
		if (!totalTokens) return;
		const slash = model.indexOf("/");
		const price = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost ?? 0 };
		this.pi.appendUsage({
			kind: "subagent",
			provider: model.slice(0, slash),
			model: model.slice(slash + 1),
			usage: { input, output, cacheRead, cacheWrite, totalTokens, cost: price },
			note: `${agent} ${id}`,
		});
	}
}
