/** JSON Lines messages in both directions, as docs/reference/pi-protocol.md describes. `../channel.py` is the other end. */

import type { Readable, Writable } from "node:stream";

export const PROTOCOL = 1;

type Handler = (params: any) => unknown;
type Awaited = { resolve: (result: any) => void; reject: (error: Error) => void };

export function messageOf(error: unknown): string {
	return error instanceof Error ? error.message : String(error);
}

/** `work`, unless `signal` aborts first. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
	if (!signal) return work;
	return new Promise((resolve, reject) => {
		const abort = () => reject(new Error("Stopped."));
		work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
		if (signal.aborted) abort();
		else signal.addEventListener("abort", abort, { once: true });
	});
}

export class Closed extends Error {}

export class Channel {
	readonly handlers = new Map<string, Handler>();
	readonly closed: Promise<void>;
	private readonly input: Readable;
	private readonly output: Writable;
	private readonly awaited = new Map<number, Awaited>();
	private lastId = 0;
	private partial = "";

	constructor(input: Readable, output: Writable) {
		this.input = input;
		this.output = output;
		input.setEncoding("utf8");
		input.on("data", (chunk: string) => this.read(chunk));
		input.on("end", () => this.close());
		for (const stream of [input, output]) stream.on("error", () => this.close());
		this.closed = new Promise((resolve) => {
			input.on("close", () => {
				for (const { reject } of this.awaited.values()) reject(new Closed());
				this.awaited.clear();
				resolve();
			});
		});
	}

	notify(method: string, params: object): void {
		this.send({ method, params });
	}

	request<T>(method: string, params: object = {}): Promise<T> {
		if (this.input.destroyed) return Promise.reject(new Closed());
		const id = ++this.lastId;
		this.send({ id, method, params });
		return new Promise((resolve, reject) => this.awaited.set(id, { resolve, reject }));
	}

	close(): void {
		this.input.destroy();
		this.output.destroy();
	}

	private send(body: object): void {
		if (!this.output.writable) return;
		// Messages of one tick leave in one write, and so wake the other process once.
		if (!this.output.writableCorked) {
			this.output.cork();
			process.nextTick(() => this.output.uncork());
		}
		this.output.write(`${JSON.stringify(body)}\n`);
	}

	/** Only a line feed ends a message. */
	private read(chunk: string): void {
		const lines = chunk.split("\n");
		lines[0] = this.partial + lines[0];
		this.partial = lines.pop() ?? "";
		try {
			for (const line of lines) this.receive(JSON.parse(line));
		} catch {
			this.close(); // an exception here would end Pi
		}
	}

	private receive({ id, method, params, result, error }: any): void {
		if (method !== undefined) {
			void this.answer(id, method, params);
			return;
		}
		if (error) this.awaited.get(id)?.reject(new Error(error.message));
		else this.awaited.get(id)?.resolve(result);
		this.awaited.delete(id);
	}

	private async answer(id: number | undefined, method: string, params: unknown): Promise<void> {
		try {
			const handler = this.handlers.get(method);
			if (!handler) throw new Error(`There is no method ${method}.`);
			const result = (await handler(params)) ?? null;
			if (id !== undefined) this.send({ id, result });
		} catch (error) {
			if (id !== undefined) this.send({ id, error: { code: "pi", message: messageOf(error) } });
		}
	}
}
