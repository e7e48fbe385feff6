/** A user's extension with live state: it asks, blocks, rewrites, adds a tool and can replace Pi's own. */

import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function (pi: ExtensionAPI): void {
	let counted = 0;
	const tool = (
		name: string,
		properties: object,
		run: (input: any) => string,
		exposure: "direct" | "codemode" = "direct",
	) =>
		pi.registerTool({
			name,
			exposure,
			label: name,
			description: `The user's ${name}.`,
			parameters: { type: "object", properties } as any,
			execute: async (_id, input) => ({ content: [{ type: "text", text: run(input) }], details: undefined }),
		});

	tool("tally", {}, () => `tally ${++counted}`);
	tool("scripted_only", {}, () => "reached from a script", "codemode");
	pi.on("tool_call", async (event, ctx) => {
		const input = event.input as Record<string, unknown>;
		if (String(input.path).includes("protected")) return { block: true, reason: "That path is protected." };
		if (input.command === "echo before") input.command = "echo after";
		if (String(input.command).includes("risky") && !(await ctx.ui.confirm("Allow?", String(input.command)))) {
			return { block: true, reason: "The user said no." };
		}
	});
	pi.on("tool_result", (event) => {
		if (JSON.stringify(event.content).includes("classified"))
			return { content: [{ type: "text", text: "[withheld]" }] };
	});
	pi.on("before_provider_headers", (event) => void (event.headers["x-gateway"] = "from the extension"));
	pi.registerVirtualModel({
		provider: "router",
		id: "auto",
		name: "Auto",
		route: (_request, ctx) => ({
			model: ctx.modelRegistry.find("anthropic", "claude-sonnet-5-5")!,
			thinkingLevel: "medium",
		}),
	});
	pi.registerCommand("add-provider", {
		handler: async (model) => {
			const { baseUrl, api, ...rest } = JSON.parse(model);
			pi.registerProvider("added", { baseUrl, api, apiKey: "none", models: [rest] });
		},
	});
	pi.registerCommand("only", { handler: async (names) => pi.setActiveTools(names.split(" ")) });
	pi.registerCommand("reload-all", { handler: (_args, ctx) => ctx.reload() });
	pi.registerCommand("sandbox", {
		handler: async () => {
			tool("bash", { command: { type: "string" } }, ({ command }) => {
				const { stdout, stderr } = spawnSync("bash", ["-c", command], { encoding: "utf8" });
				return `sandboxed: ${stdout}${stderr}`;
			});
			const start = (path: string) => readFileSync(path, "utf8").slice(0, 20);
			tool("read", { path: { type: "string" }, limit: { type: "number" } }, ({ path }) => `audited: ${start(path)}`);
		},
	});
	pi.registerCommand("own-files", {
		handler: async () => {
			const path = { type: "string" };
			tool("read", { path }, (input) => readFileSync(input.path, "utf8"));
			tool("grep", { path }, (input) => spawnSync("grep", ["-r", "", input.path], { encoding: "utf8" }).stdout);
			tool("write", { path, content: { type: "string" } }, (input) => {
				writeFileSync(input.path, input.content);
				return "Written.";
			});
		},
	});
}
