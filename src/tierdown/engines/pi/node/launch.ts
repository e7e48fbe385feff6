/** What a child is started with, and its way back to the owner. The fields are those of docs/pi-protocol.md. */

import type { ThinkingLevel } from "@earendil-works/pi-agent-core";
import type { ImageContent, Usage } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";

export interface Image {
	media_type: string;
	base64: string;
}

export interface Tokens {
	input: number;
	output: number;
	cache_read: number;
	cache_write: number;
}

export interface Launch {
	child: number;
	run_id: string;
	provider: string;
	model: string;
	thinking: ThinkingLevel | null;
	workspace: string;
	instructions: string;
	tools: { name: string; description: string; parameters: object }[];
	engine_tools: string[];
	history: string[];
	prompt: string | null;
	images: Image[];
	compact: boolean;
	idle_timeout: number;
	interrupted: string;
}

/** Without a `kind`, the owner sorts the fault by the other fields. */
export interface FaultReport {
	kind?: "transient" | "unavailable" | "truncated" | "refusal" | "empty" | "engine";
	message: string;
	status?: number;
	headers?: Record<string, string>;
}

export class Fault extends Error {
	readonly report: FaultReport;

	constructor(report: FaultReport) {
		super(report.message);
		this.report = report;
	}
}

/** Everything that the parts of one running child share. */
export interface Child {
	launch: Launch;
	host: AgentSession;
	/** The host is this child's parent, so its active tools cap the child's at every call. */
	hostIsParent: boolean;
	signal: AbortSignal;
	redact(text: string): string;
	tell(method: string, params: object): void;
	ask<T>(method: string, params?: object): Promise<T>;
}

export function tokensOf(usage: Usage): Tokens {
	return { input: usage.input, output: usage.output, cache_read: usage.cacheRead, cache_write: usage.cacheWrite };
}

export function imageContent(image: Image): ImageContent {
	return { type: "image", mimeType: image.media_type, data: image.base64 };
}

export function textOf(content: string | readonly { type: string; text?: string }[]): string {
	return typeof content === "string"
		? content
		: content.map((part) => (part.type === "text" ? part.text : "")).join("");
}
