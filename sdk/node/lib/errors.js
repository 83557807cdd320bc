// Every error that leaves the package has a `kind`, as those of the program and the library do.
'use strict';

/** @typedef {import('..').ErrorKind} ErrorKind */
/** @typedef {import('..').AgentVMError} AgentVMError */

/**
 * @param {ErrorKind} kind
 * @param {string} message
 * @returns {AgentVMError}
 */
function errorOf(kind, message) {
  return Object.assign(new Error(message), { kind });
}

/**
 * Gives a kind to an error that has none, such as one of Node's own, which keeps its `code`.
 * @param {unknown} error
 * @param {ErrorKind} kind
 * @returns {AgentVMError}
 */
function withKind(error, kind = 'host-failure') {
  const marked = /** @type {AgentVMError} */ (error);
  marked.kind ??= kind;
  return marked;
}

/**
 * As Node's own functions reject.
 * @param {AbortSignal} signal
 */
function abortError(signal) {
  const error = errorOf('aborted', 'The operation was aborted');
  return Object.assign(error, { name: 'AbortError', code: 'ABORT_ERR', cause: signal.reason });
}

/**
 * Rejects as soon as `signal` is aborted, though `promise` goes on.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<T>}
 */
function unlessAborted(promise, signal) {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(abortError(signal));
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

module.exports = { abortError, errorOf, unlessAborted, withKind };
