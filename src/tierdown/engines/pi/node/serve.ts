/** The extension that `--engine pi` loads. Its one command serves the owner until their socket closes. */

import { Socket } from "node:net";
import type { AgentSession, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Channel, unlessAborted } from "./channel.ts";
import { serveChildren } from "./children.ts";
import { describeModels, sessionOf } from "./host.ts";
import { secretVariables } from "./keys.ts";
import { fromExtension, usableTools } from "./permission.ts";

/** Milliseconds that other extensions get to shut down. */
const EXIT_WAIT = 800;
const CONNECT_WAIT = 5000;

export default function (pi: ExtensionAPI): void {
	pi.registerCommand("tierdown-serve", {
		async handler(_args, ctx) {
			const host = sessionOf(pi);
			// The owner grants from the tools that it is told of, so MCP servers get a moment to connect.
			// Pi waits for some of them before a prompt, and for the others when a script needs them.
			const connected = Promise.allSettled([
				host.extensionRunner.emitBeforeAgentStart({ messageType: "user", prompt: "" }, ctx.getSystemPromptOptions()),
				...pi.getPendingNamespaces().map(({ ready }) => ready),
			]);
			await unlessAborted(connected, AbortSignal.timeout(CONNECT_WAIT)).catch(() => {});
			const socket = new Socket({ fd: Number(process.env.TIERDOWN_PI_FD) });
			const channel = new Channel(socket, socket);
			serveChildren(channel, host, false);
			channel.handlers.set("describe", ({ gateways }) => ({
				models: modelsAt(gateways ?? {}, pi, host),
				tools: usableTools(host).filter((name) => fromExtension(host, name)),
				secret_variables: secretVariables(host),
			}));
			await channel.closed;
			setTimeout(() => process.exit(), EXIT_WAIT).unref();
		},
	});
}

/** Pi's models, once each provider that is still at its own host has been moved to where its variable says. */
function modelsAt(gateways: Record<string, [string, string]>, pi: ExtensionAPI, host: AgentSession): object[] {
	const moved = new Map<string, string>();
	for (const [provider, [variable, ownHost]] of Object.entries(gateways)) {
		const isOwn = (url: string) => URL.canParse(url) && new URL(url).hostname === ownHost;
		const baseUrl = process.env[variable]?.trim();
		if (baseUrl && !isOwn(baseUrl) && host.modelRuntime.getModels(provider).every((model) => isOwn(model.baseUrl))) {
			pi.registerProvider(provider, { baseUrl });
			moved.set(provider, variable);
		}
	}
	return host.modelRuntime
		.getAvailableSnapshot()
		.flatMap((model) =>
			describeModels([model]).map((entry) => ({ ...entry, addressVariable: moved.get(model.provider) })),
		);
}
