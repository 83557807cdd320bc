// What looks like one shell is a new one for each command, so that none can end or wedge it. Each
// leaves its exported variables, PWD among them, in a file of the guest's for the next to read.
'use strict';

const { randomUUID } = require('node:crypto');
const { decoded, requestOf, variables } = require('./requests');

const CANNOT_RUN = 126;
const LABEL_MAX = 1000; // more than `history` keeps

/** @param {string} text */
function quote(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * The steps that give one command a directory and variables of its own.
 * @param {import('..').ExecOptions} options
 */
function overrides({ cwd, env }) {
  const steps = [
    ...(cwd ? [`cd -- ${quote(cwd.startsWith('/') ? cwd : `./${cwd}`)}`] : []),
    ...variables(env).map((pair) => `command export ${quote(pair)}`),
  ];
  return steps.map((step) => `${step} || exit ${CANNOT_RUN}`);
}

class Shell {
  #sandbox;
  #state = `/dev/shm/.agentvm-shell-${randomUUID()}`; // several may be connected to one sandbox
  /** @type {string[] | undefined} the variables that every new shell gets */
  #inherited;

  /** @param {import('./sandbox').Sandbox} sandbox */
  constructor(sandbox) {
    this.#sandbox = sandbox;
  }

  /**
   * @param {string} command
   * @param {import('..').ExecOptions} options
   */
  async run(command, options) {
    const { timeout, signal, encoding } = options;
    this.#inherited ??= await this.#probe(signal);
    const request = {
      ...requestOf(this.#script(command, options, this.#inherited), { timeout }),
      label: command.slice(0, LABEL_MAX),
      'no-input': !options.stdin?.length,
    };
    const started = await this.#sandbox.spawn(request, signal);
    const result = decoded(await started.collect(options), encoding);
    return encoding === 'buffer' ? result : { ...result, stdout: result.stdout.trim() };
  }

  /** @param {AbortSignal | undefined} signal */
  async #probe(signal) {
    const probe = await this.#sandbox.spawn({ argv: ['/bin/sh', '-c', 'export -p'] }, signal);
    const listing = (await probe.collect({})).stdout.toString();
    return Array.from(listing.matchAll(/^export ([A-Za-z_]\w*)=/gm), (match) => match[1]);
  }

  /**
   * @param {string} command
   * @param {import('..').ExecOptions} options
   * @param {string[]} inherited  an earlier command may have unset one
   */
  #script(command, options, inherited) {
    const own = overrides(options);
    const save = own.length ? ':' : `{ export PWD; export -p >|${this.#state}; } 2>/dev/null`;
    const enter = 'set -- "$1" "$OLDPWD"; cd "$PWD" || cd /; OLDPWD=$2';
    const restore = `unset ${inherited.join(' ')}; command . ${this.#state}; ${enter}`;
    return [
      `set -- ${quote(command)}`,
      `if [ -s ${this.#state} ]; then ${restore}; fi >/dev/null 2>&1`,
      ...own,
      `trap ${quote(save)} EXIT`,
      'eval "set --; $1"',
      '{ set +x -- $?; } 2>/dev/null',
      save, // again, as the command may have set a trap of its own
      'exit $1',
    ].join('; ');
  }
}

module.exports = { Shell };
