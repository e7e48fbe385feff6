/**
 * The Pi session that children borrow from: the parent, or the idle session of `--engine pi`.
 *
 * A child loads no extension. It uses the host's live ones, so their present state, their dialogs, `-e` and the
 * project's trust are exactly the parent's.
 */

import type { Api, Model } from "@earendil-works/pi-ai";
import { AgentSession, type ExtensionAPI } from "@earendil-works/pi-coding-agent";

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
		.map(
			({ provider, id, api, baseUrl, reasoning, thinkingLevelMap, input, cost, contextWindow, maxTokens, compat }) => {
				const address = baseUrl?.replace(/\/\/[^/]*@/, "//").replace(/[?#].*/, "");
				return {
					provider,
					id,
					api,
					baseUrl: address,
					reasoning,
					thinkingLevelMap,
					input,
					cost,
					contextWindow,
					maxTokens,
					compat,
				};
			},
		);
}
