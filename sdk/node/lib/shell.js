// What looks like one shell is a new one for each command, so that none can end or wedge it. Each
// leaves its exported variables, PWD among them, in a file of the guest's for the next to read.
'use strict';

const { failure } = require('./program');

const STATE = '/dev/shm/.agentvm-shell';
const OUR_FAILURE = 125;

/** @param {string} text */
function quote(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * One compound command, which the shell reads whole before it runs any of it.
 * @param {string} command
 * @param {string[]} inherited  variables that every new shell gets, though one may have been unset
 */
function script(command, inherited) {
  const save = `{ export PWD; export -p >|${STATE}; } 2>/dev/null`;
  const enter = 'set -- "$OLDPWD"; cd "$PWD" || cd /; OLDPWD=$1; set --';
  const restore = `unset ${inherited.join(' ')}; command . ${STATE}; ${enter}`;
  const steps = [
    'exec </dev/null',
    `if [ -s ${STATE} ]; then ${restore}; fi >/dev/null 2>&1`,
    `trap ${quote(save)} EXIT`,
    `eval ${quote(command)}`,
    '{ set +x -- $?; } 2>/dev/null',
    save, // again, as the command may have set a trap of its own
    'exit $1',
  ];
  return `{ ${steps.join('; ')}; }\n`;
}

class Shell {
  #sandbox;
  #path = '/bin/sh';
  /** @type {string[]} */
  #inherited = [];

  /** @param {import('./sandbox').Sandbox} sandbox */
  constructor(sandbox) {
    this.#sandbox = sandbox;
  }

  /** Prefers bash: scripts written for BusyBox use `source` and `[[`, which dash lacks. */
  async probe() {
    const { program, name } = this.#sandbox;
    const probe = 'command -v bash || echo /bin/sh; export -p';
    const answer = await program.output(['exec', name, '--', '/bin/sh', '-c', probe]);
    this.#path = answer.split('\n', 1)[0];
    this.#inherited = Array.from(answer.matchAll(/^export ([A-Za-z_]\w*)=/gm), (match) => match[1]);
  }

  /**
   * @param {string} command
   * @param {import('..').ExecOptions} options
   * @returns {Promise<import('..').ExecResult>}
   */
  async run(command, { timeout, maxBuffer }) {
    const { program, name } = this.#sandbox;
    const limit = timeout ? [`--timeout=${Math.ceil(timeout)}ms`] : [];
    const { status, stdout, stderr, wasCut } = await program.run(
      ['exec', name, '--quiet', ...limit, '--', this.#path, '-s'],
      script(command, this.#inherited),
      maxBuffer,
    );
    if (status === null || (status === OUR_FAILURE && !this.#sandbox.isAlive())) {
      throw failure(stderr);
    }
    return { stdout: stdout.trim(), stderr, exitCode: status, ...(wasCut && { truncated: true }) };
  }
}

module.exports = { Shell };
