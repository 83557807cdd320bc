// What the guest has changed in the mounts: showing it, taking it back, and letting it through.
'use strict';

const path = require('node:path');
const { flag, invalid, requireOptions, text } = require('./checks');
const { errorOf } = require('./errors');
const { Program, failure } = require('./program');

/** @param {unknown} paths */
function pathsOf(paths = []) {
  if (!Array.isArray(paths)) throw invalid('paths', paths, 'an array');
  return paths.map((each) => text('paths', each));
}

/**
 * @param {string} name
 * @param {string | undefined} step
 */
function stepFlag(name, step) {
  return step === undefined ? [] : [`--${name}=${text(name, step)}`];
}

/** @typedef {import('..').Workspace} Declared */
/** @implements {Declared} */
class Workspace {
  #lastName;
  #directory;

  /**
   * @param {() => string | undefined} lastName  of the latest sandbox, which may be gone
   * @param {string | undefined} directory  the host's, of /workspace
   */
  constructor(lastName, directory) {
    this.#lastName = lastName;
    this.#directory = directory;
  }

  /** @type {Declared['history']} */
  async history(options = {}) {
    requireOptions('options of history', options, ['directory']);
    return this.#json(['history'], options);
  }

  /** @type {Declared['changes']} */
  async changes(options = {}) {
    requireOptions('options of changes', options, ['directory', 'paths', 'since']);
    try {
      return await this.#json(['diff', ...stepFlag('since', options.since)], options);
    } catch (error) {
      const hasNoHistory = Object(error).kind === 'not-found' && options.since === undefined;
      if (hasNoHistory) return [];
      throw error;
    }
  }

  /** @type {Declared['diff']} */
  async diff(options = {}) {
    requireOptions('options of diff', options, ['directory', 'paths', 'since']);
    const args = await this.#arguments(['diff', ...stepFlag('since', options.since)], options);
    const { status, stdout, stderr, wasCut } = await new Program().run(args);
    if (wasCut) throw errorOf('usage', 'the patch is over 64 MiB: name fewer paths');
    if (status === 0) return stdout;
    if ((await this.changes(options)).length) throw failure(stderr); // which tells a failure's kind
    return '';
  }

  /** @type {Declared['undo']} */
  async undo(options = {}) {
    requireOptions('options of undo', options, ['directory', 'paths', 'to']);
    return this.#json(['undo', ...stepFlag('to', options.to)], options, 'undone');
  }

  /** @type {Declared['apply']} */
  async apply(options = {}) {
    requireOptions('options of apply', options, ['directory', 'paths', 'force']);
    return this.#json(
      ['apply', ...(flag('force', options.force) ? ['--force'] : [])],
      options,
      'applied',
    );
  }

  /** @type {Declared['discard']} */
  async discard(options) {
    requireOptions('options of discard', options, ['directory', 'paths']);
    return this.#json(['discard'], options);
  }

  /**
   * @param {string[]} command
   * @param {import('..').ChangeSelection} options
   * @param {string} [resultField]
   */
  async #json(command, options, resultField) {
    return new Program().json(await this.#arguments(command, options), resultField);
  }

  /**
   * @param {string[]} command
   * @param {import('..').ChangeSelection} options
   */
  async #arguments(command, { directory, paths }) {
    const rest = pathsOf(paths);
    const where =
      directory === undefined ? await this.#where() : path.resolve(text('directory', directory));
    return [...command, where, ...(rest.length ? ['--', ...rest] : [])];
  }

  /** A throwaway's name goes with it, and the directory's history stays. */
  async #where() {
    const name = this.#lastName();
    const sandboxes = name ? await new Program().json(['list']) : [];
    if (name && sandboxes.some((/** @type {{ name: string }} */ each) => each.name === name)) {
      return name;
    }
    if (this.#directory) return this.#directory;
    throw errorOf('usage', 'there is no /workspace mount: give the option `directory`');
  }
}

module.exports = { Workspace };
