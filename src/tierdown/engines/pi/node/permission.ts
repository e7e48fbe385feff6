/** What the host session may do at this moment, and so what a child may. */

import type { AgentSession, ToolCallEvent } from "@earendil-works/pi-coding-agent";

/** The owner grants these to a parent's child for the parent's shell alone. */
const STAND_INS_FOR_BASH = ["read", "grep", "find", "ls", "git"];

/** Whether an extension provides `name`, be it a new tool or a replacement for one of Pi's. */
export function fromExtension(host: AgentSession, name: string): boolean {
	return host.extensionRunner.getToolDefinition(name) !== undefined;
}

/** The tools that the host's model can call, directly or from a script. */
export function usableTools(host: AgentSession): string[] {
	const active = host.getActiveToolNames();
	const scripted = active.includes("codemode") ? host.getCallableToolNames() : [];
	// `tool_search` would load tools into the parent, not the child.
	return [...new Set([...active, ...scripted])].filter((name) => name !== "subagent" && name !== "tool_search");
}

/** Whether the host has Pi's own `name`, which works on this machine's files. */
export function hasOwn(host: AgentSession, name: string): boolean {
	return host.getActiveToolNames().includes(name) && !fromExtension(host, name);
}

export function parentCanUse(host: AgentSession, name: string): boolean {
	const usable = usableTools(host);
	if (usable.includes(name)) return true;
	// A sandboxed or remote shell is no licence to look at local files, unless the parent reads them anyway.
	return STAND_INS_FOR_BASH.includes(name) && usable.includes("bash") && (hasOwn(host, "bash") || hasOwn(host, "read"));
}

/** Put a call to the host's `tool_call` hooks, which may ask the user and may change `input`. Throws on a no. */
export async function approve(host: AgentSession, toolName: string, toolCallId: string, input: object): Promise<void> {
	const event = { type: "tool_call", toolName, toolCallId, input } as ToolCallEvent;
	const verdict = await host.extensionRunner.emitToolCall(event);
	if (verdict?.block) throw new Error(verdict.reason || "An extension blocked this call.");
}

/** `command` as the host's own shell tool would run it. */
export function prefixed(host: AgentSession, command: string): string {
	const prefix = host.settingsManager.getShellCommandPrefix();
	return prefix ? `${prefix}\n${command}` : command;
}
