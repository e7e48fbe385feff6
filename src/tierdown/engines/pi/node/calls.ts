/** A child's model calls: exactly as launched, never retried here, and watched for what Pi's messages leave out. */

import type { StreamFn } from "@earendil-works/pi-agent-core";
import type { Api, AssistantMessage, Message, Model, ProviderResponse } from "@earendil-works/pi-ai";
import { estimateTokens } from "@earendil-works/pi-coding-agent";
import { type Child, Fault, type FaultReport, saidIn, textOf } from "./launch.ts";

const LONGEST_TIMER = 2 ** 31 - 1;

export class Calls {
	/** The id that the provider gave in the last call's stream. */
	answeredBy: string | undefined;
	private readonly child: Child;
	private response: ProviderResponse | undefined;
	private mismatch: FaultReport | undefined;
	private refused = false;
	private sent: readonly Message[] = [];
	private silence = new AbortController();
	private timer: NodeJS.Timeout | undefined;

	constructor(child: Child) {
		this.child = child;
	}

	/** Through the host's stream function, which adds the credentials and its extensions' headers. */
	readonly stream: StreamFn = async (model, context, options) => {
		const { launch, host, signal } = this.child;
		const asked = `${launch.provider}/${launch.model} at ${launch.thinking ?? "off"}`;
		const actual = `${model.provider}/${model.id} at ${options?.reasoning ?? "off"}`;
		if (actual !== asked) {
			this.mismatch = { kind: "engine", message: `Pi would run ${actual}, not ${asked}.` };
			throw new Fault(this.mismatch);
		}
		this.answeredBy = this.response = undefined;
		this.refused = false;
		this.sent = context.messages;
		this.silence = new AbortController();
		this.timer = setTimeout(() => this.silence.abort(), Math.min(launch.idle_timeout * 1000, LONGEST_TIMER));
		const limited = { ...model, maxTokens: launch.max_tokens ?? model.maxTokens };
		const events = await host.agent.streamFunction(limited, context, {
			...options,
			onPayload: (body) => amend(body, model, launch.cache_key),
			maxRetries: 0,
			timeoutMs: LONGEST_TIMER,
			signal: AbortSignal.any([signal, this.silence.signal]),
			onResponse: (response) => void (this.response = response),
			onProviderStreamEvent: (data) => this.observe(data),
		});
		void events.result().then(this.done, this.done);
		return events;
	};

	readonly done = (): void => {
		clearTimeout(this.timer);
		this.timer = undefined;
	};

	heard(): void {
		this.timer?.refresh();
	}

	/** What the last call used, and an estimate for the owner to fall back on where the provider gave no count. */
	charge(message: AssistantMessage): object {
		const { input, output, cacheRead, cacheWrite, cost } = message.usage;
		const finished = message.rawStopReason !== undefined || !["error", "aborted"].includes(message.stopReason);
		const began = message.content.some((part) => part.type !== "text" || part.text);
		const prompt = this.sent.reduce((sum, each) => sum + estimateTokens(each), 0);
		return {
			usage: { input, output, cache_read: cacheRead, cache_write: cacheWrite },
			guess: began ? { input: prompt, output: estimateTokens(message) } : {},
			finished,
			billed: cost.totalFromProvider ? cost.total : undefined,
		};
	}

	/** Why the last call's `message` is neither an answer nor a set of tool calls. */
	faultIn(message: AssistantMessage): FaultReport | undefined {
		if (this.mismatch) return this.mismatch;
		const { stopReason, rawStopReason, errorMessage, content } = message;
		const failed = stopReason === "error" || stopReason === "aborted";
		if (failed && this.silence.signal.aborted) {
			return { kind: "transient", message: `The provider was silent for ${this.child.launch.idle_timeout} seconds.` };
		}
		if (this.refused) return { kind: "refusal", message: `The model refused: ${errorMessage || textOf(content)}` };
		const reasons = rawStopReason?.toLowerCase().split(".") ?? [];
		if (failed || reasons.some((reason) => this.child.launch.bad_finishes.includes(reason))) {
			const { status, headers } =
				this.response && this.response.status >= 400 ? this.response : ({} as Partial<ProviderResponse>);
			const timing = Object.entries(headers ?? {}).filter(([name]) => /retry|rate-?limit|reset|^date$/i.test(name));
			return { message: errorMessage ?? "", finish: rawStopReason, status, headers: Object.fromEntries(timing) };
		}
		if (stopReason === "length")
			return { kind: "truncated", message: "The answer was cut at the model's token limit." };
		if (content.some((part) => part.type === "toolCall") || saidIn(message).trim()) return undefined;
		return { kind: "empty", message: "The model gave an empty answer." };
	}

	/** Pi reads OpenAI's refusals as text, and keeps the answering model's id for some APIs only. */
	private observe(data: any): void {
		this.heard();
		this.refused ||= data?.type === "response.refusal.delta" || Boolean(data?.choices?.[0]?.delta?.refusal);
		const model = data?.response?.model ?? data?.modelVersion;
		if (typeof model === "string") this.answeredBy = model;
	}
}

/** Give siblings one cache on OpenAI's APIs, and ask for no summary of the reasoning, as the native engine does. */
function amend(body: any, model: Model<Api>, cacheKey: string): unknown {
	if (body?.prompt_cache_key) body.prompt_cache_key = cacheKey;
	if (model.api.endsWith("-responses")) delete body?.reasoning?.summary;
	const system = body?.input?.[0];
	const takesBreakpoints = (model.compat as any)?.supportsExplicitPromptCacheMode;
	if (takesBreakpoints && ["system", "developer"].includes(system?.role) && typeof system.content === "string") {
		system.content = [{ type: "input_text", text: system.content, prompt_cache_breakpoint: { mode: "explicit" } }];
	}
	return body;
}
