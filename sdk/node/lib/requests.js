// From the caller's commands and options to the fields of the protocol's `exec` request.
'use strict';

const { amount, data, invalid, oneOf, requireObject, requireOptions, text } = require('./checks');

const COMMON = ['cwd', 'env', 'timeout', 'signal'];
const CAPTURE = ['stdin', 'maxBuffer', 'encoding', 'onStdout', 'onStderr'];
/** The options that each method takes. */
const KNOWN = {
  exec: [...COMMON, ...CAPTURE],
  run: [...COMMON, ...CAPTURE, 'user'],
  spawn: [...COMMON, 'user', 'terminal'],
};

/** @param {import('..').TerminalSize} size */
function terminalOf(size) {
  requireOptions('terminal', size, ['rows', 'columns']);
  for (const length of [size.rows, size.columns]) {
    if (!Number.isInteger(length) || length < 1 || length > 0xffff) {
      throw invalid('terminal', size, '{ rows, columns }, each from 1 to 65535');
    }
  }
  return { rows: size.rows, columns: size.columns };
}

/**
 * As NAME=VALUE. One that is undefined is left out, as child_process does.
 * @param {import('..').CommandOptions['env']} env
 */
function variables(env = {}) {
  requireObject('env', env);
  return Object.entries(env)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => {
      if (!/^[^=\0]+$/.test(name)) throw invalid('env', name, 'the name of a variable');
      return `${name}=${text(`value of ${name}`, value)}`;
    });
}

/**
 * Throws unless all of the options will do.
 * @param {keyof typeof KNOWN} method
 * @param {import('..').RunOptions & import('..').SpawnOptions} options
 */
function checkOptions(method, options) {
  requireOptions(`options of ${method}`, options, KNOWN[method]);
  const { cwd, user, signal, stdin, encoding, onStdout, onStderr, terminal } = options;
  if (cwd !== undefined) text('cwd', cwd);
  if (user !== undefined) text('user', user);
  if (stdin !== undefined) data('stdin', stdin);
  if (encoding !== undefined) oneOf('encoding', encoding, ['utf8', 'utf-8', 'buffer']);
  if (terminal !== undefined) terminalOf(terminal);
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw invalid('signal', signal, 'an AbortSignal');
  }
  for (const [name, listener] of Object.entries({ onStdout, onStderr })) {
    if (listener !== undefined && typeof listener !== 'function') {
      throw invalid(name, listener, 'a function');
    }
  }
  amount('timeout', options.timeout);
  amount('maxBuffer', options.maxBuffer);
  variables(options.env);
}

/**
 * @param {string | readonly string[]} command  a script, or a program and its arguments
 * @param {import('..').SpawnOptions} options
 */
function requestOf(command, { cwd, env, user, timeout, terminal }) {
  const shell = typeof command === 'string';
  if (!shell && !(Array.isArray(command) && command.length)) {
    throw invalid('command', command, 'a string, or an array with a program first');
  }
  return {
    argv: (shell ? [command] : command).map((word) => text('command', word)),
    shell,
    env: [...(terminal ? ['TERM=xterm'] : []), ...variables(env)],
    user,
    workdir: cwd || undefined,
    timeout: timeout ? Math.ceil(timeout) : undefined,
    terminal,
  };
}

/**
 * @template {{ stdout: Buffer, stderr: Buffer }} T
 * @param {T} result
 * @param {import('..').CaptureOptions['encoding']} encoding
 * @returns {any} as index.d.ts says for that encoding
 */
function decoded(result, encoding) {
  if (encoding === 'buffer') return result;
  return { ...result, stdout: result.stdout.toString(), stderr: result.stderr.toString() };
}

module.exports = { checkOptions, decoded, requestOf, terminalOf, variables };
