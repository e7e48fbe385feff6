/** `/subagents`: the user launches, watches and directs children without a word to the parent model. */

import type { AgentSession, ExtensionAPI, ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { messageOf } from "../../../engines/pi/node/channel.ts";
import type { Bridge } from "./bridge.ts";
import { describeParent } from "./parent.ts";
import { isActive, type Report, type Runs, type RunView } from "./runs.ts";
import { type Look, Viewer } from "./viewer.ts";
import { oneLineEach, rows, SHORT_ID, type Widget } from "./widget.ts";

const VERBS = new Map<string, { description: string; suits(run: RunView): boolean }>([
	["look", { description: "Watch a child", suits: () => true }],
	["steer", { description: "Send a message to a running child", suits: isActive }],
	["cancel", { description: "Stop a child", suits: isActive }],
	["resume", { description: "Continue a child that has ended", suits: (run) => !isActive(run) }],
	["diff", { description: "Show a child's changes", suits: (run) => run.changes === "held" || run.changes === "applied" }],
	["apply", { description: "Put held changes in", suits: (run) => !isActive(run) && run.changes === "held" }],
	["undo", { description: "Take a child's changes out", suits: (run) => !isActive(run) && run.changes === "applied" }],
]);

/** What can be named: the agents, and this folder's latest runs, newest first. */
interface Choices {
	agents: { name: string; description: string }[];
	runs: RunView[];
}

/** `pi -p` shows no notices. */
function say(ctx: ExtensionCommandContext, text: string, level: "info" | "warning" | "error" = "info"): void {
	if (ctx.hasUI) ctx.ui.notify(text, level);
	else console.error(text);
}

function firstWord(text: string): [word: string, rest: string] {
	const [, word, rest] = text.match(/^\s*(\S*)\s*([^]*)$/)!;
	return [word, rest];
}

export class Command {
	private readonly pi: ExtensionAPI;
	private readonly host: () => AgentSession;
	private readonly bridge: Bridge;
	private readonly runs: Runs;
	private readonly widget: Widget;

	constructor(pi: ExtensionAPI, host: () => AgentSession, bridge: Bridge, runs: Runs, widget: Widget) {
		this.pi = pi;
		this.host = host;
		this.bridge = bridge;
		this.runs = runs;
		this.widget = widget;
	}

	async complete(typed: string): Promise<AutocompleteItem[]> {
		const [, verb, start] = typed.match(/^(?:(\S+) +)?(\S*)$/) ?? [];
		if (start === undefined || (verb && !VERBS.has(verb))) return [];
		const { agents, runs } = await this.choices().catch((): Choices => ({ agents: [], runs: [] }));
		const words = [...agents, ...[...VERBS].map(([name, { description }]) => ({ name, description }))];
		const ids = runs
			.filter(VERBS.get(verb ?? "look")!.suits)
			.map((run) => ({ name: run.id, description: `${run.agent}, ${run.status}: ${run.task}` }));
		// Enter takes a completion while one is offered, so a whole word, or an id as the widget has it, is offered none.
		return [...(verb ? [] : words), ...(start.length < SHORT_ID ? ids : [])]
			.filter(({ name }) => name.startsWith(start) && name !== start)
			.map(({ name, description }) => ({ value: `${verb ? `${verb} ` : ""}${name}`, label: name, description }));
	}

	async run(args: string, ctx: ExtensionCommandContext): Promise<void> {
		try {
			const [word, rest] = firstWord(args);
			if (VERBS.has(word)) return await this.direct(ctx, word, ...firstWord(rest));
			if (word === "launch") return await this.launch(ctx, ...firstWord(rest)); // for an agent with a verb's name
			const isId = !rest && /^[0-9a-f]*$/i.test(word) && !(await this.choices()).agents.some(({ name }) => name === word);
			await (isId ? this.direct(ctx, undefined, word, "") : this.launch(ctx, word, rest));
		} catch (error) {
			say(ctx, messageOf(error), "error");
		}
	}

	/** `/tierdown`, as in the other hosts. */
	list(ctx: ExtensionCommandContext): void {
		const runs = [...this.runs.views.values()];
		if (!runs.length) return say(ctx, "No subagent has run since this conversation was opened.");
		say(ctx, rows(runs, process.stdout.columns ?? Infinity).join("\n"));
	}

	private choices(): Promise<Choices> {
		return this.bridge.request<Choices>("user.choices", {});
	}

	private async launch(ctx: ExtensionCommandContext, agent: string, given: string): Promise<void> {
		if (!given) await this.bridge.request("user.choices", { agent }); // a wrong name is refused before the question
		const task = given || (await ctx.ui.input(`Task for ${agent || "worker"}`));
		if (task) say(ctx, await this.start(ctx, "launch", { agent, task }));
	}

	private async start(ctx: ExtensionCommandContext, verb: string, params: object): Promise<string> {
		const all = { ...params, call: `user-${Date.now()}`, parent: describeParent(this.host()) };
		const started = await this.bridge.request<Report>(`user.${verb}`, all, true);
		for (const warning of started.warnings ?? []) say(ctx, warning, "warning");
		if (ctx.hasUI) return started.text;
		await this.runs.allEnded(); // `pi -p` exits once the command has returned
		return this.act(ctx, "result", started.run.id);
	}

	/** Do `verb` to a run, and ask for whatever was left out. */
	private async direct(ctx: ExtensionCommandContext, verb: string | undefined, prefix: string, given: string): Promise<void> {
		const { ui } = ctx;
		// The widget shortens ids, and what is unique in this session may not be in the ledger.
		const own = [...this.runs.views.keys()].filter((id) => id.startsWith(prefix));
		let id = prefix && own.length === 1 ? own[0] : prefix;
		if (!id) {
			const suitable = (await this.choices()).runs.filter(VERBS.get(verb ?? "look")!.suits);
			const none = verb ? `No subagent is there to ${verb}.` : "No subagent has run here. Try: /subagents explore TASK";
			if (!suitable.length) return say(ctx, none);
			const brief = suitable.map((run) => `${run.id}  ${run.agent}, ${run.status}: ${run.task.slice(0, 60)}`);
			const labels = ctx.mode === "tui" ? brief : oneLineEach(suitable, 60);
			const run = suitable[labels.indexOf((await ui.select("Subagents", labels)) ?? "")];
			if (!run) return;
			id = run.id;
			const verbs = [...VERBS].filter(([, { suits }]) => suits(run)).map(([name]) => name);
			if (!verb && ctx.mode !== "tui" && !(verb = await ui.select(`${run.agent} ${id}`, verbs))) return;
		}
		verb ??= "look";
		if (ctx.mode === "tui" && (verb === "look" || verb === "diff")) return this.watch(ctx, id, verb === "diff");
		const needsText = verb === "steer" || verb === "resume";
		const text = needsText ? given || (await ui.input(`Message to ${id}`)) : undefined;
		if (text || !needsText) say(ctx, await this.act(ctx, verb, id, text));
	}

	private async act(ctx: ExtensionCommandContext, verb: string, id: string, task?: string): Promise<string> {
		if (verb === "resume") return this.start(ctx, verb, { id, task });
		const isEdit = verb === "apply" || verb === "undo";
		const report = await this.bridge.request<Report>(isEdit || verb === "diff" ? `user.${verb}` : verb, { id, task });
		if (isEdit) {
			this.runs.revise(report.run);
			// The parent may believe that the files are as the child left them.
			const content = `The user ran \`${verb}\` on subagent ${report.run.id}. ${report.text}`;
			this.pi.sendMessage({ customType: "subagent-edit", content, display: false }, { deliverAs: "nextTurn" });
		}
		return report.text;
	}

	private async watch(ctx: ExtensionCommandContext, prefix: string, atDiff: boolean): Promise<void> {
		const first = await this.bridge.request<Look>("look", { id: prefix });
		const { id } = first.run;
		const look = () => this.bridge.request<Look>("look", { id });
		const act = (verb: string, text?: string) => this.act(ctx, verb, id, text);
		this.widget.hide(true);
		try {
			await ctx.ui.custom<void>(
				(tui, theme, _keys, close) => new Viewer(tui, theme, { look, act, close }, first, atDiff ? "diff" : "steps"),
			);
		} finally {
			this.widget.hide(false);
		}
	}
}
