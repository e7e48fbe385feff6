/** The tierdown process: started when first needed, and again after it has died. */

import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { Channel, Closed, messageOf, PROTOCOL, unlessAborted } from "../../../engines/pi/node/channel.ts";
import { serveChildren } from "../../../engines/pi/node/children.ts";
import { describeModels } from "../../../engines/pi/node/host.ts";
import { secretVariables } from "../../../engines/pi/node/keys.ts";

const START_WAIT = 30_000;
const CLOSE_WAIT = 5_000;
const LOG_TAIL = 600;
const ADVICE = "Tell the user to run `tierdown doctor` in a shell, then `tierdown install pi` and /reload.";

interface Connection {
	channel: Channel;
	/** Why the process went, once it has. */
	gone: Promise<string>;
	ready: Promise<unknown>;
	sentModels?: unknown;
}

export interface Listener {
	handlers: Record<string, (params: any) => unknown>;
	lost(reason: string): void;
}

export class Bridge {
	private readonly command: string[];
	private readonly host: () => AgentSession;
	private readonly listener: Listener;
	private connection: Connection | undefined;
	private closed = false;

	constructor(command: string[], host: () => AgentSession, listener: Listener) {
		this.command = command;
		this.host = host;
		this.listener = listener;
	}

	/** With `withModels`, Pi's available models go along if they have changed since they were last sent. */
	async request<T>(method: string, params: object, withModels = false): Promise<T> {
		if (this.closed) throw new Error("This Pi session has ended.");
		const connection = (this.connection ??= this.connect());
		try {
			await connection.ready;
			const models = this.host().modelRuntime.getAvailableSnapshot();
			if (withModels && models !== connection.sentModels) {
				connection.channel.notify("models", { models: describeModels(models) });
				connection.sentModels = models;
			}
			return await connection.channel.request<T>(method, params);
		} catch (error) {
			throw error instanceof Closed ? new Error(`${await connection.gone} ${ADVICE}`) : error;
		}
	}

	/** Ends every child. Their last reports arrive before this returns. */
	async close(): Promise<void> {
		this.closed = true;
		const connection = this.connection;
		if (!connection) return;
		const limit = AbortSignal.timeout(CLOSE_WAIT);
		await unlessAborted(connection.channel.request("close"), limit).catch(() => {});
		connection.channel.close();
		await unlessAborted(connection.gone, limit).catch(() => {});
	}

	private connect(): Connection {
		const host = this.host();
		const env = { ...process.env };
		for (const name of secretVariables(host)) delete env[name];
		// A project's copy of the extension may have been installed on another machine.
		const [program, ...args] = existsSync(this.command[0]) ? this.command : ["tierdown"];
		// Detached, so that it outlives a signal to Pi's group for long enough to end its commands.
		const child = spawn(program, [...args, "bridge"], { cwd: host.sessionManager.getCwd(), env, detached: true });
		const channel = new Channel(child.stdout, child.stdin);
		let log = "";
		let refusal: string | undefined;
		child.stderr.setEncoding("utf8").on("data", (text: string) => (log = (log + text).slice(-LOG_TAIL)));
		const gone = new Promise<string>((resolve) => {
			child.on("error", (error) => resolve(`tierdown could not be started (${error.message}).`));
			child.on("close", (code, signal) =>
				resolve(refusal ?? `The tierdown process ended (${signal ?? `status ${code}`}). ${log}`.trim()),
			);
			child.on("exit", () => setTimeout(() => child.stderr.destroy(), 200).unref()); // a descendant may hold it
		});
		serveChildren(channel, host, true);
		for (const [method, handler] of Object.entries(this.listener.handlers)) channel.handlers.set(method, handler);
		const hello = channel.request("hello", { protocol: PROTOCOL, trusted: host.settingsManager.isProjectTrusted() });
		const ready = unlessAborted(hello, AbortSignal.timeout(START_WAIT)).catch((error) => {
			if (!(error instanceof Closed)) {
				refusal = `tierdown did not start: ${messageOf(error)}`;
				child.kill("SIGKILL");
			}
			throw new Closed();
		});
		channel.closed
			.then(() => {
				this.connection = undefined;
				this.listener.lost("The tierdown process ended.");
			})
			.catch(() => {}); // the session may be gone too, and a rejection that nobody handles would end Pi
		return { channel, gone, ready };
	}
}
