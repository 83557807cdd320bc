// Running agentvm-kvm. Node cannot pass descriptors over a socket, so it goes through the command.
'use strict';

const childProcess = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const readline = require('node:readline');
const { errorOf, withKind } = require('./errors');

const NAME = 'agentvm-kvm';
const MAX_BUFFER = 64 * 1024 * 1024;

/** @param {string} file */
function isProgram(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

/** A relative entry is passed over: the working directory may be one that a guest writes. */
function locate() {
  const found = (process.env.PATH ?? '')
    .split(path.delimiter)
    .filter((directory) => path.isAbsolute(directory))
    .map((directory) => path.join(directory, NAME))
    .find(isProgram);
  if (found) return found;
  throw errorOf(
    'host-failure',
    `${NAME} is not on PATH: install its deb, or run \`make && sudo make install\` in its source`,
  );
}

/** This process's, as it is now, for a program that may run in another directory. */
function environment() {
  const { AGENTVM_HOME } = process.env;
  return { ...process.env, ...(AGENTVM_HOME && { AGENTVM_HOME: path.resolve(AGENTVM_HOME) }) };
}

/**
 * The error that the program's last line tells of.
 * @param {string} stderr
 * @param {import('..').ErrorKind} kind
 */
function failure(stderr, kind = 'host-failure') {
  return errorOf(kind, stderr.trim().split('\n').pop() || `${NAME} ended without a reason`);
}

/**
 * What a command with --json has printed. One that was killed may have printed nothing whole.
 * @param {string} stdout
 */
function printed(stdout) {
  try {
    return JSON.parse(stdout);
  } catch {
    return undefined;
  }
}

/**
 * Reads lines of JSON, and keeps the latest.
 * @param {import('node:stream').Readable} stream
 */
function lastJson(stream) {
  let last = '';
  readline.createInterface({ input: stream }).on('line', (line) => (last = line));
  return () => printed(last);
}

/**
 * Keeps the first `limit` bytes of a stream, and reads the rest.
 * @param {import('node:stream').Readable} stream
 * @param {number} limit
 */
function capture(stream, limit = MAX_BUFFER) {
  /** @type {Buffer[]} */
  const chunks = [];
  let size = 0;
  stream.on('data', (/** @type {Buffer} */ chunk) => {
    if (size < limit) chunks.push(chunk.subarray(0, limit - size));
    size += chunk.length;
  });
  const bytes = () => Buffer.concat(chunks);
  return {
    bytes,
    text: () => bytes().toString(),
    wasCut: () => size > limit,
    ended: new Promise((resolve) => stream.on('close', resolve)),
  };
}

/**
 * The exit status, once the streams have ended. Killed from outside, it has none.
 * @param {childProcess.ChildProcess} child
 * @returns {Promise<number | null>}
 */
function ending(child) {
  return new Promise((resolve, reject) =>
    child.on('close', resolve).on('error', (error) => reject(withKind(error))),
  );
}

class Program {
  #file = locate();
  #env = environment();

  /**
   * In a session of its own, so that Ctrl-C is for this program to act on.
   * @param {string[]} args
   * @param {{ stderr?: 'pipe' | 'inherit', moreStreams?: number, cwd?: string }} options
   */
  spawn(args, { stderr = 'pipe', moreStreams = 0, cwd } = {}) {
    try {
      const child = childProcess.spawn(this.#file, args, {
        env: this.#env,
        detached: true,
        cwd,
        stdio: ['pipe', 'pipe', stderr, ...Array(moreStreams).fill('pipe')],
      });
      child.stdin?.on('error', () => {}); // its exit status tells more than EPIPE does
      return /** @type {childProcess.ChildProcessWithoutNullStreams} */ (child);
    } catch (error) {
      throw withKind(error);
    }
  }

  /**
   * From the root directory, so that a relative path counts from the top of a workspace.
   * @param {string[]} args
   * @param {string} input
   */
  async run(args, input = '') {
    const child = this.spawn(args, { cwd: '/' });
    const ended = ending(child);
    if (!child.pid) await ended; // it has no streams, and this gives the reason
    const [out, err] = [capture(child.stdout), capture(child.stderr)];
    child.stdin.end(input);
    const status = await ended;
    return { status, stdout: out.text(), stderr: err.text(), wasCut: out.wasCut() || err.wasCut() };
  }

  /**
   * The output of a run that must succeed.
   * @param {string[]} args
   */
  async output(args) {
    const { status, stdout, stderr } = await this.run(args);
    if (status !== 0) throw failure(stderr);
    return stdout;
  }

  /**
   * The same with --json.
   * @param {string[]} args
   * @param {string} [resultField]  with it, the output is a result, whatever the exit status
   */
  async json([command, ...rest], resultField) {
    const { status, stdout, stderr } = await this.run([command, '--json', ...rest]);
    const value = printed(stdout);
    if (status === 0 || (resultField && value?.[resultField])) return value;
    throw failure(stderr, value?.kind);
  }

  /**
   * For the methods that must be synchronous. It takes a few milliseconds.
   * @param {string[]} args
   * @param {string} input
   */
  outputSync(args, input = '') {
    const { error, status, stdout, stderr } = childProcess.spawnSync(
      this.#file,
      [...args, '--json'],
      {
        env: this.#env,
        input,
        encoding: 'utf8',
      },
    );
    if (status === 0) return stdout;
    throw error && !stderr ? withKind(error) : failure(stderr, printed(stdout)?.kind);
  }
}

module.exports = { Program, capture, ending, failure, lastJson };
