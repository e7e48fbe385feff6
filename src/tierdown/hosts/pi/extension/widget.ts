/** The rows above the editor: one for each child. */

import type { ExtensionContext, Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import { isActive, type Runs, type RunView } from "./runs.ts";

const KEY = "tierdown";
/** Columns from which a row fits on one line. */
const WIDE = 170;
const MOST_ROWS = { wide: 8, narrow: 4 };
export const SHORT_ID = 6;
/** Milliseconds. */
const REDRAW = 100;
const TICK = 1000;
const COLOURS: Record<string, ThemeColor> = { queued: "muted", running: "accent", completed: "success", cancelled: "muted" };

type Cell = [text: string, colour: ThemeColor];

function spend({ cost, usage }: RunView): string {
	if (cost !== null) return `$${cost.toFixed(4)}`;
	return `${usage.input + usage.output + usage.cache_read + usage.cache_write} tokens`;
}

function elapsed(run: RunView): string {
	if (!run.started_at || run.status === "queued") return "-";
	const seconds = Math.max(0, Math.floor((run.ended_at ?? Date.now() / 1000) - run.started_at));
	return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

function figures(run: RunView): Cell[] {
	const isInDoubt = run.status === "completed" && run.verified === false;
	return [
		[truncateToWidth(run.agent, 20, "…"), "text"],
		[run.status, isInDoubt ? "warning" : (COLOURS[run.status] ?? "error")],
		[elapsed(run), "muted"],
		[`try ${run.attempt}/${run.attempts}`, run.attempt > 1 ? "warning" : "muted"],
		[spend(run), "muted"],
	];
}

function option(model: string, run: RunView): Cell {
	return [run.thinking ? `${model} ${run.thinking}` : model, "muted"];
}

function linedUp(table: Cell[][], theme?: Theme): string[] {
	const widths = table[0].map((_, column) => Math.max(...table.map((cells) => visibleWidth(cells[column][0]))));
	const drawn = ([text, colour]: Cell, column: number) =>
		(theme?.fg(colour, text) ?? text) + " ".repeat(widths[column] - visibleWidth(text));
	return table.map((cells) => cells.map(drawn).join("  ").trimEnd());
}

/** Each run on one line, with its task in at most `taskWidth` columns. */
export function oneLineEach(runs: RunView[], taskWidth: number, theme?: Theme): string[] {
	const cells = (run: RunView): Cell[] => [
		[run.id, "dim"],
		...figures(run),
		option(run.model, run),
		[truncateToWidth(run.task, taskWidth, "…").replaceAll("\x1b[0m", ""), "text"],
		[run.action, "dim"],
	];
	return linedUp(runs.map(cells), theme);
}

/** Each run's lines for a screen of `width` columns. One that has climbed gets a further line that says why. */
export function rows(runs: RunView[], width: number, theme?: Theme): string[] {
	let lines = oneLineEach(runs, Math.min(60, Math.floor((width - 95) / 2)), theme).map((line) => [line]);
	if (width < WIDE) {
		const first = (run: RunView): Cell[] => [[run.id.slice(0, SHORT_ID), "dim"], ...figures(run), [run.task, "text"]];
		const second = (run: RunView): Cell[] => [option(run.model.replace(/.*\//, ""), run), [run.action, "dim"]];
		const below = linedUp(runs.map(second), theme);
		lines = linedUp(runs.map(first), theme).map((line, row) => [line, `${" ".repeat(SHORT_ID)}  ${below[row]}`]);
	}
	const indent = " ".repeat(2 + (width < WIDE ? SHORT_ID : runs[0].id.length));
	return runs.flatMap(({ setback }, row) =>
		setback ? [...lines[row], indent + (theme?.fg("warning", setback) ?? setback)] : lines[row],
	);
}

/** Running children, and those that have ended since the user last wrote. */
export class Widget {
	private readonly runs: Runs;
	private readonly dismissed = new WeakSet<RunView>();
	private ctx: ExtensionContext | undefined;
	private timer: NodeJS.Timeout | undefined;
	private clock: NodeJS.Timeout | undefined;
	private isHidden = false;

	constructor(runs: Runs) {
		this.runs = runs;
	}

	open(ctx: ExtensionContext): void {
		if (ctx.hasUI) this.ctx = ctx;
	}

	close(): void {
		clearTimeout(this.timer);
		clearTimeout(this.clock);
		this.ctx?.ui.setWidget(KEY, undefined);
		this.ctx = undefined;
	}

	dismissEnded(): void {
		for (const run of this.runs.views.values()) if (!isActive(run)) this.dismissed.add(run);
		if (this.runs.views.size) this.update();
	}

	/** The live view needs the room. */
	hide(isHidden: boolean): void {
		this.isHidden = isHidden;
		this.update();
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
		if (!all.length || this.isHidden) return ctx.ui.setWidget(KEY, undefined);
		const lines = (width: number, theme?: Theme) => {
			const most = width < WIDE ? MOST_ROWS.narrow : MOST_ROWS.wide;
			const rank = (run: RunView) => (run.status === "running" ? 0 : isActive(run) ? 1 : 2);
			const shown = all.length <= most ? all : [...all].sort((one, other) => rank(one) - rank(other)).slice(0, most);
			const more = all.length > most ? [`and ${all.length - most} more: /subagents`] : [];
			return [...rows(shown, width, theme), ...more];
		};
		if (ctx.mode !== "tui") return ctx.ui.setWidget(KEY, lines(Infinity));
		ctx.ui.setWidget(KEY, (_tui, theme) => ({
			render: (width) => lines(width, theme).map((line) => truncateToWidth(` ${line}`, width, "…")),
			invalidate() {},
		}));
		clearTimeout(this.clock);
		if (all.some(isActive)) this.clock = setTimeout(() => this.update(), TICK - REDRAW);
	}
}
