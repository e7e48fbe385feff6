/** A child's tools. Whoever runs one, the call and its result pass the host's hooks. */

import { realpathSync } from "node:fs";
import type { AgentToolResult } from "@earendil-works/pi-agent-core";
import type { ExtensionToolContext, ToolDefinition, ToolResultEvent } from "@earendil-works/pi-coding-agent";
import { messageOf, unlessAborted } from "./channel.ts";
import { type Child, Fault, type Image, imageContent, textOf } from "./launch.ts";
import { approve, fromExtension, parentCanUse, prefixed } from "./permission.ts";

type Result = AgentToolResult<unknown>;
type Execute = (id: string, input: any, ctx: ExtensionToolContext) => Promise<Result>;
type Declaration = Omit<ToolDefinition, "execute">;
/** The owner's text for each call, by its id, that the owner has in its transcript. It must be told of any other call. */
export type Served = Map<string, string>;

/** An extension's tool whose `command` is a line for a POSIX shell: its own `bash`, or one such as `bg_shell`. */
const SHELL_TOOL = /(^|_)(bash|shell)($|_)/i;
/** Pi's tools that take a `path`. An extension's version of one is held to the owner's rules on paths. */
const FILE_TOOLS = ["read", "grep", "find", "ls", "edit", "write"];

export function childTools(child: Child, served: Served): ToolDefinition[] {
	const { host, launch } = child;
	const warn = (message: string) => child.tell("warn", { message });
	const tools: ToolDefinition[] = [];
	for (const name of [...launch.tools.map((tool) => tool.name), ...launch.engine_tools]) {
		const spec = launch.tools.find((tool) => tool.name === name);
		if (child.hostIsParent && !parentCanUse(host, name)) {
			warn(`The child has no ${name} tool, because the parent has none.`);
		} else if (spec && !fromExtension(host, name)) {
			tools.push(governed(child, { ...spec, label: name } as Declaration, byOwner(child, name, served), served));
		} else {
			const definition = host.getToolDefinition(name);
			if (definition) tools.push(borrowed(child, definition, served));
			else warn(`The child has no ${name} tool, because Pi has none.`);
			if (spec) warn(`An extension replaces Pi's ${name} tool. The child uses that one.`);
		}
	}
	return tools;
}

function byOwner(child: Child, name: string, served: Served): Execute {
	return async (id, input) => {
		served.set(id, "");
		const given = name === "bash" ? { ...input, command: prefixed(child.host, input.command) } : input;
		const { text, is_error, images } = await child.ask<{ text: string; is_error: boolean; images: Image[] }>(
			"call_tool",
			{ name, arguments: given },
		);
		if (!is_error) served.set(id, text);
		return { content: [{ type: "text", text }, ...images.map(imageContent)], details: undefined, isError: is_error };
	};
}

/** The host's own tool, with the host's dialogs. What it calls in turn is limited to the child's tools. */
function borrowed(child: Child, definition: ToolDefinition, served: Served): ToolDefinition {
	const { host, launch, signal } = child;
	const folder = host.sessionManager.getCwd();
	if (realpathSync(folder) !== realpathSync(launch.workspace)) {
		const message = `Pi's ${definition.name} tool works in ${folder}, but this run is in ${launch.workspace}. Continue it from there, or launch it without isolation.`;
		throw new Fault({ kind: "engine", message });
	}
	const scriptsOnly = launch.engine_tools.includes("codemode") && !host.getActiveToolNames().includes(definition.name);
	const declaration = {
		...definition,
		prepareLoadout: undefined,
		exposure: scriptsOnly ? "codemode" : "direct",
	} as const;
	// The owner's edit and write go by which lines of which version the child has seen, so it must see each read.
	const writesByOwner = launch.tools.some(({ name }) => ["edit", "write"].includes(name) && !fromExtension(host, name));
	const showOwner = definition.name === "read" && writesByOwner ? byOwner(child, "read", served) : undefined;
	const execute: Execute = async (id, input, own) => {
		const ctx = Object.create(host.extensionRunner.createToolContext(id, signal), {
			tools: { get: () => own.tools },
			executeTool: { value: own.executeTool },
			signal: { value: signal },
		});
		if (FILE_TOOLS.includes(definition.name)) await requireAllowed(child, definition.name, input);
		const isShell = SHELL_TOOL.test(definition.name) && typeof input.command === "string";
		const given = isShell ? { ...input, command: await guardedLine(child, input.command) } : input;
		const run = async (): Promise<Result> => definition.execute(id, given, signal, undefined, ctx);
		const result = await run().catch(failure);
		if (!result.isError) await showOwner?.(id, { path: input.path, offset: input.offset, limit: input.limit }, own);
		return asShown(child, result, isShell);
	};
	return governed(child, declaration, execute, served);
}

/** Throws if the owner's rules on paths forbid this call. */
async function requireAllowed(child: Child, name: string, input: object): Promise<void> {
	const refusal = await child.ask<string | null>("refusal_of", { name, arguments: input });
	if (refusal) throw new Error(refusal);
}

/** The command line that runs `command` under the owner's guard. Throws if it may not run. */
async function guardedLine(child: Child, command: string): Promise<string> {
	const { text, is_error } = await child.ask<{ text: string; is_error: boolean }>("guarded_line", { command });
	if (is_error) throw new Error(text);
	return text;
}

/** `result` without the project's secrets, which only the owner knows. */
async function asShown(child: Child, result: Result, isOfALine: boolean): Promise<Result> {
	const about = { is_error: result.isError === true, is_of_a_line: isOfALine };
	const parts = (result.content ?? []).map(async (part) =>
		part.type === "text" ? { ...part, text: await child.ask<string>("shown", { text: part.text, ...about }) } : part,
	);
	return { ...result, content: await Promise.all(parts) };
}

function failure(error: unknown): Result {
	return { content: [{ type: "text", text: messageOf(error) }], details: undefined, isError: true };
}

function governed(child: Child, declaration: Declaration, execute: Execute, served: Served): ToolDefinition {
	const { host, signal } = child;
	const { name } = declaration;
	return {
		...declaration,
		async execute(id, input: any, _signal, _onUpdate, ctx) {
			const capped = () => {
				if (child.hostIsParent && !parentCanUse(host, name)) throw new Error(`The parent may no longer use ${name}.`);
			};
			capped();
			await unlessAborted(approve(host, name, id, input), signal);
			capped(); // the user may have been asked, and taken a long time
			const ran = await unlessAborted(execute(id, input, ctx), signal).catch(failure);
			const event = {
				...ran,
				type: "tool_result",
				toolName: name,
				toolCallId: id,
				input,
				isError: ran.isError === true,
			};
			const changed = await unlessAborted(host.extensionRunner.emitToolResult(event as ToolResultEvent), signal);
			const { content, isError, structuredContent } = changed ?? ran;
			if (name === "read" && !showsAll(textOf(content ?? []), served.get(id) ?? "")) served.delete(id);
			return {
				content: (content ?? []).map((part) =>
					part.type === "text" ? { ...part, text: child.redact(part.text) } : part,
				),
				details: undefined,
				isError,
				structuredContent,
			};
		},
	};
}

/** Whether an extension or a hook has left each line of the owner's `text`, in order. It may add to them. */
function showsAll(shown: string, text: string): boolean {
	let from = 0;
	return text
		.replace(/\n\[Lines [^\n]*\]$/, "")
		.split("\n")
		.every((line) => {
			const found = shown.indexOf(line, from);
			from = found + line.length;
			return found >= 0;
		});
}
