// Checks of the caller's arguments. Each throws a TypeError that names the argument.
'use strict';

const { inspect, types } = require('node:util');
const { withKind } = require('./errors');

/**
 * @param {string} what
 * @param {unknown} value
 * @param {string} expected
 */
function invalid(what, value, expected) {
  return withKind(new TypeError(`Invalid ${what}: ${inspect(value)} is not ${expected}`), 'usage');
}

/**
 * @template {string} T
 * @param {string} what
 * @param {T} value
 * @param {T[]} choices
 */
function oneOf(what, value, choices) {
  if (choices.includes(value)) return value;
  throw invalid(what, value, choices.map((choice) => `'${choice}'`).join(' or '));
}

/**
 * @param {string} what
 * @param {number | undefined} value
 */
function amount(what, value) {
  if (value === undefined || (Number.isFinite(value) && value >= 0)) return value;
  throw invalid(what, value, 'a number from 0 up');
}

/**
 * 'none' and 'false' must not count as true.
 * @param {string} what
 * @param {unknown} value
 */
function flag(what, value, otherwise = false) {
  const given = value ?? otherwise;
  if (typeof given === 'boolean') return given;
  throw invalid(what, value, 'true or false');
}

/**
 * @param {string} what
 * @param {unknown} value
 */
function requireObject(what, value) {
  if (typeof value !== 'object' || !value || Array.isArray(value)) {
    throw invalid(what, value, 'an object');
  }
}

/**
 * What can be a program's argument.
 * @param {string} what
 * @param {unknown} value
 */
function text(what, value) {
  if (typeof value === 'string' && !value.includes('\0')) return value;
  throw invalid(what, value, 'a string with no NUL');
}

/**
 * An option that is misspelt must not be passed over.
 * @param {string} what
 * @param {object} value
 * @param {string[]} known
 */
function requireOptions(what, value, known) {
  requireObject(what, value);
  const unknown = Object.keys(value).find((name) => !known.includes(name));
  if (unknown !== undefined) throw invalid(what, unknown, `one of ${known.join(', ')}`);
}

/**
 * @param {string} what
 * @param {unknown} value
 */
function data(what, value) {
  if (typeof value === 'string' || types.isUint8Array(value)) return value;
  throw invalid(what, value, 'a string or a Uint8Array');
}

module.exports = { amount, data, flag, invalid, oneOf, requireObject, requireOptions, text };
