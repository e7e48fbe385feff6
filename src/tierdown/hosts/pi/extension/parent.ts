/** The parent as it is at this moment. */

import { type AgentSession, convertToLlm, serializeConversation } from "@earendil-works/pi-coding-agent";
import {
	approve,
	fromExtension,
	hasOwn,
	parentCanUse,
	prefixed,
	usableTools,
} from "../../../engines/pi/node/permission.ts";

export function describeParent(host: AgentSession): object {
	// Under a virtual model, the parent is whatever really answered last.
	const { model, thinkingLevel } = host.routedModel ?? host;
	if (!model) throw new Error("Pi has no model selected.");
	return { model: `${model.provider}/${model.id}`, thinking: thinkingLevel ?? null, tools: usableTools(host) };
}

export function conversationOf(host: AgentSession): string {
	return serializeConversation(convertToLlm(host.messages));
}

/** tierdown runs a check, a diff, an apply or an undo itself, so each must be a command that the parent's own shell would run. */
export async function approveCheck(host: AgentSession, call: string, command: string): Promise<string> {
	if (!hasOwn(host, "bash")) {
		const cause = fromExtension(host, "bash") ? "an extension replaces Pi's bash tool" : "the parent has no bash tool";
		throw new Error(`The command \`${command}\` cannot be run, because ${cause}.`);
	}
	const input = { command };
	await approve(host, "bash", `${call}/verify`, input);
	return prefixed(host, input.command);
}

/** tierdown reads an attachment itself, so it must be a file that the parent could read. */
export async function approveAttachments(host: AgentSession, call: string, paths: string[]): Promise<string[]> {
	if (paths.length && (fromExtension(host, "read") || !parentCanUse(host, "read"))) {
		throw new Error(
			"Files cannot be attached, because the parent does not have Pi's own read tool. Name them in the task.",
		);
	}
	const inputs = paths.map((path) => ({ path }));
	for (const [index, input] of inputs.entries()) await approve(host, "read", `${call}/attach${index}`, input);
	return inputs.map((input) => input.path);
}
