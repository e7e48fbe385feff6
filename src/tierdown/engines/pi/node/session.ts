/** One child as a Pi session, from its launch to its answer. */

import type { AgentEvent } from "@earendil-works/pi-agent-core";
import { type Api, type AssistantMessage, getCurrentTools, type Model } from "@earendil-works/pi-ai";
import {
	type AgentSession,
	createAgentSession,
	createExtensionRuntime,
	type ResourceLoader,
	SessionManager,
	SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { Calls } from "./calls.ts";
import { prepareHistory, save, steering } from "./history.ts";
import { type Child, Fault, saidIn, textOf } from "./launch.ts";
import { childTools, type Served } from "./tools.ts";

/** Milliseconds for which streamed text is gathered into one message. */
const TEXT_INTERVAL = 100;

export async function runSession(child: Child, model: Model<Api>): Promise<string> {
	const calls = new Calls(child);
	const served = new Map<string, string>();
	const session = await open(child, model, served);
	const recorder = new Recorder(child, calls, served);
	const abort = () => session.agent.abort();
	child.signal.addEventListener("abort", abort);
	try {
		const history = await prepareHistory(child, model, calls);
		const last = history.at(-1);
		if (last?.role === "assistant") return saidIn(last); // it was saved just before its run was cut off
		for (const message of history) session.sessionManager.appendMessage(message);
		session.refreshContext();
		connect(child, session, calls);
		session.agent.subscribe((event) => recorder.record(event));
		child.signal.throwIfAborted();
		await session.agent.prompt([]);
		return recorder.answer();
	} finally {
		child.signal.removeEventListener("abort", abort);
		calls.done();
		session.dispose();
	}
}

async function open(child: Child, model: Model<Api>, served: Served): Promise<AgentSession> {
	const { host, launch } = child;
	const tools = childTools(child, served);
	const { transport, thinkingBudgets, images } = host.settingsManager.getSettings();
	const { session } = await createAgentSession({
		cwd: launch.workspace,
		model: { ...model, compat: model.compat && { ...model.compat, allowedFallbackModels: undefined } } as Model<Api>,
		thinkingLevel: launch.thinking ?? "off",
		modelRuntime: host.modelRuntime,
		tools: tools.map((tool) => tool.name),
		customTools: tools,
		resourceLoader: noResources(launch.instructions),
		sessionManager: SessionManager.inMemory(launch.workspace),
		// Retries and compaction are the owner's, and warming would spend money that it never sees.
		settingsManager: SettingsManager.inMemory({
			transport,
			thinkingBudgets,
			images,
			retry: { enabled: false },
			compaction: { enabled: false },
			cacheWarming: "off",
		}),
	});
	const declared = tools.filter((tool) => tool.exposure !== "codemode").map((tool) => tool.name);
	if (declared.length < tools.length) session.setActiveToolsByName(declared);
	const asked = `${launch.provider}/${launch.model} at ${launch.thinking ?? "off"} with [${declared.sort()}]`;
	const actual = `${session.model?.provider}/${session.model?.id} at ${session.thinkingLevel} with [${session.getActiveToolNames().sort()}]`;
	if (actual === asked) return session;
	session.dispose();
	throw new Fault({ kind: "engine", message: `Pi would run ${actual}, not ${asked}.` });
}

function noResources(instructions: string): ResourceLoader {
	const extensions = { extensions: [], errors: [], runtime: createExtensionRuntime() };
	return {
		getExtensions: () => extensions,
		getSkills: () => ({ skills: [], diagnostics: [] }),
		getPrompts: () => ({ prompts: [], diagnostics: [] }),
		getThemes: () => ({ themes: [], diagnostics: [] }),
		getAgentsFiles: () => ({ agentsFiles: [] }),
		getSystemPrompt: () => instructions,
		getSystemPromptSource: () => undefined,
		getAppendSystemPrompt: () => [],
		getAppendSystemPromptSources: () => [],
		extendResources: () => {},
		reload: async () => {},
	};
}

/** Put the owner before each call, and make its instructions the whole system prompt. */
function connect(child: Child, session: AgentSession, calls: Calls): void {
	const { agent } = session;
	const project = agent.prepareRequest;
	agent.streamFunction = calls.stream;
	agent.sessionId = child.launch.run_id; // the provider's cache then serves a retry and a resume
	agent.toolExecution = "sequential"; // each result is saved before the next tool starts
	agent.prepareRequest = async (request, signal) => {
		for (const message of await steering(child)) session.sessionManager.appendMessage(message);
		return (await project?.(request, signal)) ?? undefined;
	};
	agent.transformContext = async (messages) => [
		{ role: "system", content: child.launch.instructions, toolsAdded: getCurrentTools(messages), timestamp: 0 },
		...messages.filter((message) => message.role !== "system"),
	];
}

/** Reports a session's events to the owner, and stops the session at its first fault. */
class Recorder {
	private readonly child: Child;
	private readonly calls: Calls;
	private readonly served: Served;
	private outcome: string | Fault = new Fault({ kind: "engine", message: "Pi's session ended with no answer." });
	private halted = false;
	private input: unknown;
	private text = "";
	private hasText = false;
	private timer: NodeJS.Timeout | undefined;

	constructor(child: Child, calls: Calls, served: Served) {
		this.child = child;
		this.calls = calls;
		this.served = served;
	}

	answer(): string {
		if (this.outcome instanceof Fault) throw this.outcome;
		return this.outcome;
	}

	record(event: AgentEvent): Promise<void> | undefined {
		if (this.halted) return;
		if (event.type === "message_update") {
			this.calls.heard();
			const { type } = event.assistantMessageEvent;
			if (type === "text_start" && event.message.role === "assistant" && event.message.api.endsWith("-responses")) {
				if (this.hasText) this.text += "\n\n"; // another message of the same response
				this.hasText = true;
			}
			if (event.assistantMessageEvent.type !== "text_delta") return;
			this.text += event.assistantMessageEvent.delta;
			this.timer ??= setTimeout(() => this.flush(), TEXT_INTERVAL);
		} else if (event.type === "tool_execution_start") {
			this.input = event.args;
		} else if (event.type === "message_end" && event.message.role === "assistant") {
			return this.replied(event.message);
		} else if (event.type === "message_end" && event.message.role === "toolResult" && !this.child.signal.aborted) {
			const { toolCallId, toolName, content, isError } = event.message;
			if (!this.served.delete(toolCallId)) {
				this.child.tell("used_tool", {
					name: toolName,
					arguments: this.input ?? {},
					text: textOf(content),
					is_error: isError,
				});
			}
			save(this.child, [event.message]);
		}
	}

	private async replied(message: AssistantMessage): Promise<void> {
		this.flush();
		this.hasText = false;
		const charge = this.calls.charge(message);
		const fault = this.calls.faultIn(message);
		this.halted = true;
		if (fault) {
			this.child.tell("spent", charge);
			// A throw ends Pi's loop, which would otherwise answer a cut or refused tool call and go on.
			throw (this.outcome = new Fault(fault));
		}
		const text = saidIn(message);
		const model = message.responseModel ?? this.calls.answeredBy;
		await this.child.ask("replied", { text, ...charge, model, messages: [JSON.stringify(message)] });
		this.halted = false;
		if (!message.content.some((part) => part.type === "toolCall")) this.outcome = text;
	}

	private flush(): void {
		clearTimeout(this.timer);
		if (this.text) this.child.tell("streamed", { text: this.text });
		this.timer = undefined;
		this.text = "";
	}
}
