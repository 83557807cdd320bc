// A running sandbox that somebody else owns, and one that this process owns.
'use strict';

const readline = require('node:readline');
const { Command } = require('./command');
const { abortError, errorOf } = require('./errors');
const { capture, ending, failure } = require('./program');

/** @typedef {<T>(task: (sandbox: Sandbox) => Promise<T>) => Promise<T>} WithSandbox */

class Sandbox {
  /** @type {Set<Command>} */
  #commands = new Set();

  /**
   * @param {import('./program').Program} program
   * @param {string} name
   */
  constructor(program, name) {
    this.program = program;
    this.name = name;
  }

  /**
   * @param {object} request
   * @param {AbortSignal} [signal]
   */
  async spawn(request, signal) {
    const command = await Command.start(this.program, this.name, request, signal);
    const forget = () => this.#commands.delete(command);
    this.#commands.add(command);
    command.wait().then(forget, forget);
    return command;
  }

  /**
   * @param {AbortSignal} [signal]
   * @returns {AsyncGenerator<import('..').SandboxEvent>}
   */
  async *events(signal) {
    if (signal?.aborted) throw abortError(signal);
    const child = this.program.spawn(['events', this.name, '--json']);
    const ended = ending(child);
    if (!child.pid) await ended;
    const stderr = capture(child.stderr);
    const end = () => child.kill();
    signal?.addEventListener('abort', end);
    try {
      for await (const line of readline.createInterface({ input: child.stdout })) {
        const event = JSON.parse(line);
        if (event.error) throw errorOf(event.kind, event.error);
        yield event;
      }
      const status = await ended;
      if (signal?.aborted) throw abortError(signal);
      if (status !== 0) throw failure(stderr.text());
    } finally {
      signal?.removeEventListener('abort', end);
      end();
    }
  }

  /**
   * A request of the control protocol, which has taken effect on return.
   * @param {string} request
   * @param {object} fields
   */
  request(request, fields = {}) {
    this.program.outputSync(['request', this.name], JSON.stringify({ request, ...fields }));
  }

  isAlive() {
    try {
      this.request('status');
      return true;
    } catch {
      return false;
    }
  }

  /**
   * Ends the commands that were started through this object.
   * @param {Error} why
   */
  async stop(why) {
    for (const command of this.#commands) command.abandon(why);
    await Promise.allSettled(Array.from(this.#commands, (command) => command.wait()));
  }
}

/** `agentvm-kvm hold` ends it when this process closes a pipe, or dies. */
class OwnedSandbox extends Sandbox {
  #holder;
  #isStopping = false;

  /**
   * @param {import('./program').Program} program
   * @param {string[]} options
   * @param {boolean} debug
   */
  constructor(program, options, debug) {
    super(program, '');
    this.#holder = program.spawn(['hold', '--no-config', '--json', ...options]);
    const stderr = capture(this.#holder.stderr);
    const lines = readline.createInterface({ input: this.#holder.stdout });
    /** @type {string | undefined} */
    let reason;
    /** @type {import('..').ErrorKind} */
    let kind = 'host-failure';

    /** Resolves when it is gone: to the reason, unless that was stop(). */
    this.ended = ending(this.#holder).then(
      () => (this.#isStopping ? undefined : (reason ?? failure(stderr.text()).message)),
      (/** @type {Error} */ error) => error.message,
    );
    /** @type {Promise<void>} */
    this.ready = new Promise((resolve, reject) => {
      lines.on('line', (line) => {
        const event = JSON.parse(line);
        if (event.error) kind = event.kind;
        if (event.event === 'ended') reason = event.reason;
        if (event.event !== 'ready') return;
        this.name = event.name;
        resolve();
      });
      this.ended.then((why) =>
        reject(
          why ? errorOf(kind, why) : errorOf('wrong-state', 'the VM was stopped while it started'),
        ),
      );
    });
    if (debug) {
      lines.on('line', (line) => console.error(`agentvm-kvm: ${line}`));
      this.#holder.stderr.on('data', (chunk) => process.stderr.write(chunk));
    }
  }

  /** @param {Error} why */
  async stop(why) {
    this.#isStopping = true;
    const abandoned = super.stop(why);
    if (this.name) this.#holder.stdin.end();
    else this.#holder.kill(); // it reads nothing until the sandbox has started
    await Promise.all([abandoned, this.ended]);
  }
}

module.exports = { OwnedSandbox, Sandbox };
