/** What the user sees: the widget and `/subagents`. */

import type { ExtensionCommandContext, ExtensionContext, Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import { messageOf } from "../../../engines/pi/node/channel.ts";
import type { Bridge } from "./bridge.ts";
import { isActive, type Report, type Runs, type RunView } from "./runs.ts";

const KEY = "tierdown";
const MOST_ROWS = 8;
const REDRAW = 100;
const COLOURS: Record<string, ThemeColor> = {
	queued: "muted",
	running: "accent",
	completed: "success",
	cancelled: "muted",
};

function spend({ cost, usage }: RunView): string {
	if (cost !== null) return `$${cost.toFixed(4)}`;
	return `${usage.input + usage.output + usage.cache_read + usage.cache_write} tokens`;
}

function rows(runs: RunView[], theme?: Theme): string[] {
	const table = runs.map((run) => [
		run.id,
		run.agent,
		run.model,
		run.thinking ?? "-",
		run.status,
		spend(run),
		run.action,
	]);
	const widths = table[0].map((_, column) => Math.max(...table.map((cells) => visibleWidth(cells[column]))));
	return table.map((cells, row) => {
		const colours: ThemeColor[] = [
			"dim",
			"text",
			"muted",
			"muted",
			COLOURS[runs[row].status] ?? "error",
			"muted",
			"dim",
		];
		const padded = cells.map((cell, column) => cell + " ".repeat(widths[column] - visibleWidth(cell)));
		return padded
			.map((cell, column) => theme?.fg(colours[column], cell) ?? cell)
			.join("  ")
			.trimEnd();
	});
}

/** Running children, and those that have ended since the user last wrote. */
export class Widget {
	private readonly runs: Runs;
	private readonly dismissed = new WeakSet<RunView>();
	private ctx: ExtensionContext | undefined;
	private timer: NodeJS.Timeout | undefined;

	constructor(runs: Runs) {
		this.runs = runs;
	}

	open(ctx: ExtensionContext): void {
		if (ctx.hasUI) this.ctx = ctx;
	}

	close(): void {
		clearTimeout(this.timer);
		this.ctx?.ui.setWidget(KEY, undefined);
		this.ctx = undefined;
	}

	dismissEnded(): void {
		for (const run of this.runs.views.values()) if (!isActive(run)) this.dismissed.add(run);
		if (this.runs.views.size) this.update();
	}

	update(): void {
		if (!this.ctx) return;
		this.timer ??= setTimeout(() => {
			this.timer = undefined;
			try {
				if (this.ctx) this.draw(this.ctx);
			} catch {
				this.ctx = undefined; // the session was replaced; an exception in a timer would end Pi
			}
		}, REDRAW);
	}

	private draw(ctx: ExtensionContext): void {
		const all = [...this.runs.views.values()].filter((run) => !this.dismissed.has(run));
		if (!all.length) return ctx.ui.setWidget(KEY, undefined);
		const shown =
			all.length <= MOST_ROWS
				? all
				: [...all.filter(isActive), ...all.filter((run) => !isActive(run))].slice(0, MOST_ROWS);
		const more = all.length > shown.length ? [`and ${all.length - shown.length} more: /subagents`] : [];
		if (ctx.mode !== "tui") return ctx.ui.setWidget(KEY, [...rows(shown), ...more]);
		ctx.ui.setWidget(KEY, (_tui, theme) => ({
			render: (width) => [...rows(shown, theme), ...more].map((line) => truncateToWidth(` ${line}`, width)),
			invalidate() {},
		}));
	}
}

/** `/subagents`, or without dialogs `/subagents ID`, `/subagents steer ID TEXT` and `/subagents cancel ID`. */
export async function subagentsCommand(
	args: string,
	ctx: ExtensionCommandContext,
	bridge: Bridge,
	runs: Runs,
): Promise<void> {
	const { ui } = ctx;
	const [, verb, ...rest] = args.trim().match(/^(?:(look|steer|cancel)\b\s*)?(\S*)\s*([^]*)$/) ?? [];
	let [id, task] = rest;
	let action = verb ?? "look";
	if (!id) {
		const all = [...runs.views.values()].reverse();
		if (!all.length) return ui.notify("This session has started no subagents.", "info");
		const labels = rows(all);
		const run = all[labels.indexOf((await ui.select("Subagents", labels)) ?? "")];
		if (!run) return;
		id = run.id;
		if (!verb && isActive(run)) action = (await ui.select(`${run.agent} ${id}`, ["look", "steer", "cancel"])) ?? "";
	}
	if (action === "steer") task ||= (await ui.input(`Message to ${id}`)) ?? "";
	if (!action || (action === "steer" && !task)) return;
	try {
		ui.notify((await bridge.request<Report>(action, { id, task })).text, "info");
	} catch (error) {
		ui.notify(messageOf(error), "error");
	}
}
