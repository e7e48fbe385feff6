/** The `subagent` tool. */

import type { AgentSession, ExtensionContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Bridge } from "./bridge.ts";
import { approveAttachments, describeParent } from "./parent.ts";
import { isActive, type Report, type Runs } from "./runs.ts";

/** Characters that the declaration may add to each of the parent's requests, less a provider's wrapping. */
const MOST_CHARACTERS = 1700 - 100;

/** What the parent model is told of the tool. The installer writes it into the file that Pi loads. */
export interface Declaration {
	description: string;
	parameters: object;
}

/** Characters of the description that may go to the list of agents. */
export function roomForAgents(declared: Declaration): number {
	return MOST_CHARACTERS - JSON.stringify(declared).length;
}

/** The arguments that are read here. */
interface Input {
	background?: boolean;
	attach?: string[];
	action?: string;
}

export function subagentTool(declared: Declaration, host: () => AgentSession, bridge: Bridge, runs: Runs): ToolDefinition {
	/** The caller gets the result as this call's, so Escape ends the child too. */
	async function inForeground(started: Report, signal?: AbortSignal): Promise<Report> {
		const { id } = started.run;
		const ended = runs.wait(id);
		const cancel = () => void bridge.request("cancel", { id }).catch(() => {});
		if (signal?.aborted) cancel();
		signal?.addEventListener("abort", cancel);
		try {
			return (await ended) ?? started;
		} finally {
			signal?.removeEventListener("abort", cancel);
		}
	}

	async function act(
		call: string,
		input: Input,
		ctx: ExtensionContext,
		signal?: AbortSignal,
	): Promise<Partial<Report>> {
		// Every argument goes along: tierdown refuses one that it does not know or would not use.
		const action = input.action ?? "launch";
		if (action === "launch" || action === "resume") {
			const parent = describeParent(host());
			const attach = action === "launch" ? await approveAttachments(host(), call, input.attach ?? []) : input.attach;
			const started = await bridge.request<Report>(action, { ...input, call, parent, attach }, true);
			for (const warning of started.warnings ?? []) ctx.ui.notify(warning, "warning");
			return (input.background ?? ctx.hasUI) ? started : inForeground(started, signal);
		}
		const report = await bridge.request<Report>(action, { ...input, call });
		if (action === "diff" || action === "apply" || action === "undo") {
			runs.revise(report.run);
			return { text: report.text }; // the call has succeeded, however the run ended
		}
		if (action === "cancel" || (action === "result" && !input.background))
			return (await runs.wait(report.run.id, signal)) ?? report;
		return (action === "result" && runs.take(report.run.id)) || report;
	}

	return {
		name: "subagent",
		label: "Subagent",
		description: declared.description,
		parameters: declared.parameters as ToolDefinition["parameters"],
		// Pi refuses an action that is not declared before `execute` sees it.
		prepareArguments: (input) => ((input as Input).action === "wait" ? { ...(input as Input), action: "result" } : input) as never,
		exposure: "model-only", // so that no tool that a child borrows can delegate further
		async execute(call, input: Input, signal, _onUpdate, ctx) {
			const { run, text = "" } = await act(call, input, ctx, signal);
			const failed = run !== undefined && !isActive(run) && run.status !== "completed" && input.action !== "cancel";
			return { content: [{ type: "text", text }], details: { run }, isError: failed };
		},
	};
}
