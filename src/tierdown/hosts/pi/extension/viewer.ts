/** The live view of one child: its steps and its diff, side by side where there is room. */

import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { type Component, Input, matchesKey, type TUI, truncateToWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { messageOf } from "../../../engines/pi/node/channel.ts";
import { isActive, type RunView } from "./runs.ts";
import { rows } from "./widget.ts";

/** Milliseconds between two looks. */
const POLL = 400;
const SIDE_BY_SIDE = 150;
/** Lines of the terminal that are left to Pi's footer. */
const MARGIN = 4;
const STYLES: Record<string, [mark: string, colour: ThemeColor]> = {
	user: ["> ", "accent"],
	tool_call: ["● ", "toolTitle"],
	tool_result: ["    ", "dim"],
	tool_error: ["    ", "error"],
	check_passed: ["✓ ", "success"],
	check_failed: ["✗ ", "error"],
	attempt: ["↑ ", "warning"],
	warning: ["! ", "warning"],
	notice: ["· ", "muted"],
};
const DIFF_COLOURS: Record<string, ThemeColor> = { "+": "toolDiffAdded", "-": "toolDiffRemoved", "@": "accent" };

export interface Look {
	run: RunView;
	steps: { kind: string; text: string }[];
	text: string;
}

export type Pane = "steps" | "diff";

/** What the view can do to its child. `act` returns the words to show. */
export interface Controls {
	look(): Promise<Look>;
	act(verb: string, text?: string): Promise<string>;
	close(): void;
}

export class Viewer implements Component {
	private readonly tui: TUI;
	private readonly theme: Theme;
	private readonly controls: Controls;
	private look: Look;
	private pane: Pane;
	private diff = "";
	/** The state of the run that `diff` was read in. Reading it runs git, so it is not done at every look. */
	private diffOf = "";
	/** Each pane's first line. The steps follow their end until the user scrolls up. */
	private readonly top = { steps: Infinity, diff: 0 };
	private readonly lastTop = { steps: 0, diff: 0 };
	private height = 1;
	private wrapped: { key: string; steps: string[]; diff: string[] } | undefined;
	private input: Input | undefined;
	private message = "";
	private timer: NodeJS.Timeout | undefined;
	private isClosed = false;

	constructor(tui: TUI, theme: Theme, controls: Controls, look: Look, pane: Pane) {
		this.tui = tui;
		this.theme = theme;
		this.controls = controls;
		this.look = look;
		this.pane = pane;
		void this.poll();
	}

	dispose(): void {
		this.isClosed = true;
		clearTimeout(this.timer);
	}

	invalidate(): void {
		this.wrapped = undefined;
	}

	private async poll(): Promise<void> {
		try {
			const look = await this.controls.look();
			const state = JSON.stringify([look.run.status, look.run.changes, look.steps]);
			const diff = state === this.diffOf ? this.diff : await this.controls.act("diff").catch(messageOf);
			[this.look, this.diff, this.diffOf] = [look, diff, state];
			if (!this.isClosed) this.timer = setTimeout(() => void this.poll(), POLL);
		} catch (error) {
			this.message = this.theme.fg("error", messageOf(error));
		}
		if (!this.isClosed) this.tui.requestRender();
	}

	/** The key for each thing that can be done now. */
	private get verbs(): Record<string, string> {
		const { run } = this.look;
		if (isActive(run)) return { s: "steer", c: "cancel" };
		return { r: "resume", ...(run.changes === "held" && { a: "apply" }), ...(run.changes === "applied" && { u: "undo" }) };
	}

	handleInput(data: string): void {
		const verb = Object.entries(this.verbs).find(([key]) => matchesKey(data, key as "a"))?.[1];
		const moves = { up: -1, down: 1, pageUp: -this.height, pageDown: this.height, home: -Infinity, end: Infinity };
		const move = Object.entries(moves).find(([key]) => matchesKey(data, key as "up"))?.[1];
		if (this.input) this.input.handleInput(data);
		else if (matchesKey(data, "escape") || matchesKey(data, "q") || matchesKey(data, "ctrl+c")) this.controls.close();
		else if (matchesKey(data, "tab") || matchesKey(data, "d")) this.pane = this.pane === "steps" ? "diff" : "steps";
		else if (verb === "steer" || verb === "resume") this.ask(verb);
		else if (verb) void this.act(verb);
		else if (move) this.scroll(move);
		this.tui.requestRender();
	}

	private scroll(lines: number): void {
		const last = this.lastTop[this.pane];
		const top = Math.max(0, Math.min(this.top[this.pane], last) + lines);
		this.top[this.pane] = top >= last && this.pane === "steps" ? Infinity : Math.min(top, last);
	}

	private ask(verb: string): void {
		const input = (this.input = new Input({ prompt: `${verb}: ` }));
		input.focused = true;
		input.onEscape = () => (this.input = undefined);
		input.onSubmit = (text) => {
			this.input = undefined;
			if (text.trim()) void this.act(verb, text);
		};
	}

	private async act(verb: string, text?: string): Promise<void> {
		try {
			this.message = this.theme.fg("muted", (await this.controls.act(verb, text)).split(/\n|(?<=\.) /)[0]);
		} catch (error) {
			this.message = this.theme.fg("error", messageOf(error));
		}
		this.tui.requestRender();
	}

	render(width: number): string[] {
		const { theme } = this;
		const inner = Math.max(10, width - 2);
		const isWide = width >= SIDE_BY_SIDE;
		const other = this.pane === "steps" ? "diff" : "steps";
		const keys = Object.entries(this.verbs).map(([key, verb]) => `${key} ${verb}`);
		const help = [...keys, isWide ? `tab to scroll the ${other}` : `tab ${other}`, "↑↓ scroll", "esc close"].join(" · ");
		const head = rows([this.look.run], width, theme);
		const foot = this.input?.render(inner) ?? [...(this.message ? wrapTextWithAnsi(this.message, inner) : []), theme.fg("dim", help)];
		this.height = Math.max(3, this.tui.terminal.rows - MARGIN - head.length - foot.length - 3);
		const paneWidth = isWide ? Math.floor((inner - 3) / 2) : inner;
		const [left, right] = [this.window(isWide ? "steps" : this.pane, paneWidth), this.window("diff", paneWidth)];
		const body = Array.from({ length: this.height }, (_, row) => {
			const line = left[row] ?? "";
			return isWide ? `${truncateToWidth(line, paneWidth, "", true)} ${theme.fg("border", "│")} ${right[row] ?? ""}` : line;
		});
		const rule = theme.fg("border", "─".repeat(width));
		const inset = (lines: string[]) => lines.map((line) => truncateToWidth(` ${line}`, width, "…"));
		return [rule, ...inset(head), rule, ...inset(body), rule, ...inset(foot)];
	}

	/** The lines of a pane that are in sight. */
	private window(pane: Pane, width: number): string[] {
		const key = `${width} ${this.diffOf}`;
		if (this.wrapped?.key !== key) this.wrapped = { key, steps: this.stepLines(width), diff: this.diffLines(width) };
		const lines = this.wrapped[pane];
		this.lastTop[pane] = Math.max(0, lines.length - this.height);
		const top = Math.min(this.top[pane], this.lastTop[pane]);
		return lines.slice(top, top + this.height);
	}

	private stepLines(width: number): string[] {
		return this.look.steps.flatMap(({ kind, text }) => {
			const [mark, colour] = STYLES[kind] ?? ["", "text"];
			const lines = wrapTextWithAnsi(text, Math.max(1, width - mark.length));
			return lines.map((line, row) => this.theme.fg(colour, (row ? " ".repeat(mark.length) : mark) + line));
		});
	}

	private diffLines(width: number): string[] {
		return this.diff.split("\n").flatMap((line) => {
			const colour = /^(diff |index |--- |\+\+\+ )/.test(line) ? "dim" : (DIFF_COLOURS[line[0]] ?? "toolDiffContext");
			return wrapTextWithAnsi(line.replaceAll("\t", "    "), width).map((part) => this.theme.fg(colour, part));
		});
	}
}
