/**
 * The Pi session that children borrow from: the parent, or the idle session of `--engine pi`.
 *
 * A child loads no extension. It uses the host's live ones, so their present state, their dialogs, `-e` and the
 * project's trust are exactly the parent's.
 */

import type { Api, Model } from "@earendil-works/pi-ai";
import { findEnvKeys } from "@earendil-works/pi-ai/compat";
import { AgentSession, type ExtensionAPI } from "@earendil-works/pi-coding-agent";

/** Pi reads these for Bedrock, and has no function that names them. */
const BEDROCK_KEYS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"];
/** A shorter key is a placeholder such as "ollama", which is also an ordinary word. */
const SHORTEST_KEY = 12;

/**
 * The session behind `pi`. The extension API has no way to ask other extensions about a tool call without running
 * it, so this watches which session answers one synchronous call, and puts the method back at once.
 */
export function sessionOf(pi: ExtensionAPI): AgentSession {
	const original = AgentSession.prototype.getActiveToolNames;
	let found: AgentSession | undefined;
	AgentSession.prototype.getActiveToolNames = function (this: AgentSession) {
		found = this;
		return original.call(this);
	};
	try {
		pi.getActiveTools();
	} finally {
		AgentSession.prototype.getActiveToolNames = original;
	}
	if (!found) throw new Error("This Pi does not let tierdown hold children to the parent's rules. Update tierdown.");
	return found;
}

/** Catalogue entries: no header, no credential in an address, and no virtual model, which could run as any other. */
export function describeModels(models: readonly Model<Api>[]): object[] {
	return models
		.filter((model) => model.api !== "pi-virtual")
		.map(({ provider, id, api, baseUrl, reasoning, thinkingLevelMap, input, cost, contextWindow, maxTokens, compat }) => {
			const address = baseUrl?.replace(/\/\/[^/]*@/, "//").replace(/[?#].*/, "");
			return { provider, id, api, baseUrl: address, reasoning, thinkingLevelMap, input, cost, contextWindow, maxTokens, compat };
		});
}

/** The variables, among those set, that Pi reads keys from. */
export function secretVariables(host: AgentSession): string[] {
	const names = host.modelRuntime.getProviders().flatMap(({ id }) => {
		const { source, label } = host.modelRuntime.getProviderAuthStatus(id);
		// A label can also name a profile or a region, which a shell may need and which is no secret.
		const labelled = source === "environment" && id !== "amazon-bedrock" ? (label?.split(", ") ?? []) : [];
		return [...(findEnvKeys(id) ?? []), ...labelled];
	});
	return [...new Set([...names, ...BEDROCK_KEYS])].filter((name) => process.env[name]);
}

/** A function that hides the keys in `variables`, and the one that `model` is called with. */
export async function redactor(host: AgentSession, variables: string[], model: Model<Api>, signal: AbortSignal) {
	const auth = (await host.modelRuntime.getAuth(model, { signal }).catch(() => undefined))?.auth;
	const headers = Object.entries(auth?.headers ?? {}).filter(([name]) => /auth|key|token|secret/i.test(name));
	const keys = [auth?.apiKey, ...headers.map(([, value]) => value?.split(" ").pop()), ...variables.map((name) => process.env[name])];
	const secrets = keys.filter((key): key is string => (key?.length ?? 0) >= SHORTEST_KEY).sort((a, b) => b.length - a.length);
	return (text: string) => secrets.reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text);
}
