/** Pi's keys stay in Pi. The owner learns only their variables' names, and fingerprints by which to hide them. */

import { createHash } from "node:crypto";
import type { Api, Model } from "@earendil-works/pi-ai";
import { findEnvKeys } from "@earendil-works/pi-ai/compat";
import { type AgentSession, readStoredCredential } from "@earendil-works/pi-coding-agent";

/** Pi reads these for Bedrock, and has no function that names them. */
const BEDROCK_KEYS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"];
/** Printable ASCII. A shorter one is a placeholder such as "ollama", which is also an ordinary word. */
const KEY = /^[!-~]{12,}$/;
const MARKER = "[redacted key]";

/** The variables, among those set, that Pi reads keys from. */
export function secretVariables(host: AgentSession): string[] {
	const names = host.modelRuntime.getProviders().flatMap(({ id }) => {
		const { source, label } = host.modelRuntime.getProviderAuthStatus(id);
		// Bedrock's label can name a profile, which a shell may need and which is no secret.
		const labelled = source === "environment" && id !== "amazon-bedrock" ? (label?.split(", ") ?? []) : [];
		return [...(findEnvKeys(id) ?? []), ...labelled];
	});
	return [...new Set([...names, ...BEDROCK_KEYS])].filter((name) => process.env[name]);
}

/** Those in `variables`, in Pi's stored logins and in `model`'s calls. No other provider's login is run or refreshed. */
export async function knownKeys(
	host: AgentSession,
	variables: string[],
	model: Model<Api>,
	signal: AbortSignal,
): Promise<string[]> {
	const { modelRuntime } = host;
	const auth = (await modelRuntime.getAuth(model, { signal }).catch(() => undefined))?.auth;
	const headers = Object.entries(auth?.headers ?? {}).filter(([name]) => /auth|key|token|secret/i.test(name));
	const stored = (await modelRuntime.listCredentials({ signal }).catch(() => [])).flatMap(({ providerId }) => {
		const login = readStoredCredential(providerId);
		return login?.type === "oauth" ? [login.access, login.refresh] : [login?.key];
	});
	const found = [
		auth?.apiKey,
		...headers.map(([, value]) => value?.split(" ").pop()),
		...stored,
		...variables.map((name) => process.env[name]),
	];
	return found.map((key) => key?.trim() ?? "").filter((key) => KEY.test(key));
}

export function redactor(keys: string[]): (text: string) => string {
	const longestFirst = keys.toSorted((a, b) => b.length - a.length);
	return (text) => longestFirst.reduce((rest, key) => rest.replaceAll(key, MARKER), text);
}

export function fingerprint(key: string): object {
	return { start: key.slice(0, 4), length: key.length, sha256: createHash("sha256").update(key).digest("hex") };
}
