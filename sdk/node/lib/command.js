// One command in a sandbox. `agentvm-kvm spawn` hands three of this process's sockets to the
// sandbox's supervisor, and carries the protocol's messages about the command as lines of JSON.
'use strict';

const { constants } = require('node:os');
const { PassThrough } = require('node:stream');
const { invalid } = require('./checks');
const { abortError, errorOf } = require('./errors');
const { capture, ending, failure, lastJson } = require('./program');
const { terminalOf } = require('./requests');

/**
 * Node drops what nobody reads of a child's streams once it exits, so these are read from the start.
 * @param {import('node:stream').Readable} socket
 */
function held(socket) {
  const stream = new PassThrough();
  socket.on('error', () => {}).on('close', () => stream.end());
  return socket.pipe(stream, { end: false });
}

/**
 * A lone surrogate becomes U+FFFD, as it does in any other argument of a program.
 * @param {string} _key
 * @param {unknown} value
 */
function wellFormed(_key, value) {
  return typeof value === 'string' ? Buffer.from(value).toString() : value;
}

/** @typedef {import('..').Command} Declared */
/** @implements {Declared} */
class Command {
  #child;
  #sockets;
  #outcome;
  /** @type {Error | undefined} */
  #whyAbandoned;

  /**
   * @param {import('./program').Program} program
   * @param {string} sandbox
   * @param {object} request  the fields of the protocol's `exec`
   * @param {AbortSignal} [signal]
   */
  static async start(program, sandbox, request, signal) {
    if (signal?.aborted) throw abortError(signal);
    const child = program.spawn(['spawn', sandbox, '--json'], { moreStreams: 3 });
    const ended = ending(child);
    if (!child.pid) await ended; // it has no streams, and this gives the reason
    return new Command(child, ended, request, signal);
  }

  /**
   * @param {import('node:child_process').ChildProcessWithoutNullStreams} child
   * @param {Promise<number | null>} ended
   * @param {object} request
   * @param {AbortSignal} [signal]
   */
  constructor(child, ended, request, signal) {
    this.#child = child;
    this.#sockets = /** @type {import('node:net').Socket[]} */ (child.stdio.slice(3));
    this.stdin = this.#sockets[0].on('error', () => {}); // a command need not read its input
    this.stdout = held(this.#sockets[1]);
    this.stderr = held(this.#sockets[2]);

    const [reply, complaint] = [lastJson(child.stdout), capture(child.stderr)];
    const abort = () => signal && this.abandon(abortError(signal));
    signal?.addEventListener('abort', abort);
    this.#outcome = ended
      .then((status) => {
        if (this.#whyAbandoned) throw this.#whyAbandoned;
        if (status !== 0) throw failure(complaint.text(), reply()?.kind);
        const { status: exitCode, 'timed-out': timedOut, denials, error } = reply();
        return {
          exitCode,
          ...(timedOut && { timedOut }),
          ...(denials && { denials }),
          ...(error && { reason: error }),
        };
      })
      .finally(() => signal?.removeEventListener('abort', abort));
    this.#outcome.catch(() => {}); // nobody need wait for a server
    this.#tell(request);
  }

  wait() {
    return this.#outcome;
  }

  /** @type {Declared['kill']} */
  kill(signal) {
    if (signal === undefined) return this.#tell({ kill: true });
    const number = constants.signals[/** @type {NodeJS.Signals} */ (signal)];
    if (!Number.isInteger(number)) throw invalid('signal', signal, "a name such as 'SIGINT'");
    this.#tell({ signal: number });
  }

  /** @type {Declared['resize']} */
  resize(size) {
    this.#tell({ terminal: terminalOf(size) });
  }

  /**
   * Kills it, drops its output, and has wait() reject.
   * @param {Error} why
   */
  abandon(why) {
    this.#whyAbandoned ??= why;
    this.kill();
    this.#child.stdin.end();
    for (const socket of this.#sockets) socket.destroy();
  }

  /**
   * Sends the input, reads both outputs and waits.
   * @param {Omit<import('..').CaptureOptions, 'encoding'>} options
   */
  async collect({ stdin = '', maxBuffer, onStdout, onStderr }) {
    const [out, err] = [capture(this.stdout, maxBuffer), capture(this.stderr, maxBuffer)];
    this.#listen(this.stdout, onStdout);
    this.#listen(this.stderr, onStderr);
    this.stdin.end(stdin);
    const [outcome] = await Promise.all([this.wait(), out.ended, err.ended]);
    if (this.#whyAbandoned) throw this.#whyAbandoned;
    const truncated = (out.wasCut() || err.wasCut()) && { truncated: /** @type {const} */ (true) };
    return { stdout: out.bytes(), stderr: err.bytes(), ...outcome, ...truncated };
  }

  /**
   * @param {PassThrough} stream
   * @param {((chunk: Buffer) => void) | undefined} listener
   */
  #listen(stream, listener) {
    if (!listener) return;
    stream.on('data', (chunk) => {
      try {
        if (!this.#whyAbandoned) listener(chunk);
      } catch (error) {
        this.abandon(error instanceof Error ? error : errorOf('usage', String(error)));
      }
    });
  }

  /** @param {object} message */
  #tell(message) {
    if (this.#child.stdin.writable) {
      this.#child.stdin.write(`${JSON.stringify(message, wellFormed)}\n`);
    }
  }
}

module.exports = { Command };
