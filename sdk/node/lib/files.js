// The guest's files, through the tools that are built into its init: an image needs no program.
'use strict';

const path = require('node:path');
const { data, oneOf, text } = require('./checks');
const { errorOf, withKind } = require('./errors');

const READ_MAX = 256 * 1024 * 1024; // the guest chooses a file's size
/** @type {Record<number, import('..').ErrorKind>} */
const KINDS = { 3: 'not-found', 4: 'exists' }; // by a tool's status

/** @typedef {import('..').Files} Declared */
/** @implements {Declared} */
class Files {
  #withSandbox;

  /** @param {import('./sandbox').WithSandbox} withSandbox */
  constructor(withSandbox) {
    this.#withSandbox = withSandbox;
  }

  /**
   * @param {string} file
   * @param {'utf8' | 'utf-8' | 'buffer'} encoding
   * @returns {Promise<any>} as index.d.ts says for that encoding
   */
  async read(file, encoding = 'buffer') {
    oneOf('encoding', encoding, ['utf8', 'utf-8', 'buffer']);
    const bytes = await this.#tool(['read', file, '0', String(READ_MAX + 1)]);
    return encoding === 'buffer' ? bytes : bytes.toString();
  }

  /** @type {Declared['write']} */
  async write(file, content) {
    await this.#tool(['write', file], data('content', content));
  }

  /** @type {Declared['list']} */
  async list(directory = '.') {
    return this.#ask(['list', directory]);
  }

  /** @type {Declared['stat']} */
  async stat(file) {
    const entry = await this.#ask(['stat', file]);
    if (!entry) throw errorOf('not-found', `there is nothing at ${file}`);
    return entry;
  }

  /** @type {Declared['exists']} */
  async exists(file) {
    return (await this.#ask(['stat', file])) !== null;
  }

  /** @type {Declared['mkdir']} */
  async mkdir(directory) {
    await this.#tool(['mkdir', directory]);
  }

  /** @type {Declared['remove']} */
  async remove(file) {
    await this.#tool(['remove', file]);
  }

  /** @type {Declared['rename']} */
  async rename(from, to) {
    await this.#tool(['rename', from, to]);
  }

  /** @type {Declared['upload']} */
  async upload(hostPath, guestPath) {
    const [host, guest] = [path.resolve(text('hostPath', hostPath)), text('guestPath', guestPath)];
    await this.#withSandbox(({ program, name }) => program.json(['cp', host, `${name}:${guest}`]));
  }

  /** @type {Declared['download']} */
  async download(guestPath, hostPath) {
    const [host, guest] = [path.resolve(text('hostPath', hostPath)), text('guestPath', guestPath)];
    await this.#withSandbox(({ program, name }) => program.json(['cp', `${name}:${guest}`, host]));
  }

  /**
   * @param {string[]} words
   * @param {string | Uint8Array} [stdin]
   */
  async #tool(words, stdin) {
    const argv = words.map((word) => text('path', word));
    const { exitCode, stdout, stderr, reason, truncated } = await this.#withSandbox(
      async (sandbox) => {
        const tool = await sandbox.spawn({ argv, tool: true, 'as-user': true });
        return tool.collect({ stdin, maxBuffer: READ_MAX });
      },
    );
    if (exitCode !== 0) {
      const said = reason ?? stderr.subarray(0, 1024).toString();
      const message = said.replace(/\p{Cc}/gu, '\ufffd'); // so that it cannot drive a terminal
      throw errorOf(KINDS[exitCode] ?? 'host-failure', message || `${argv[0]} has failed`);
    }
    if (truncated) throw errorOf('usage', `${argv[1]} is over 256 MiB: use files.download`);
    return stdout;
  }

  /** @param {string[]} words */
  async #ask(words) {
    const answer = await this.#tool(words);
    try {
      return JSON.parse(answer.toString());
    } catch (error) {
      throw withKind(error);
    }
  }
}

module.exports = { Files };
