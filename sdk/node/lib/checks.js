// Checks of the caller's arguments. Each throws a TypeError that names the argument.
'use strict';

const { inspect } = require('node:util');

/**
 * @param {string} what
 * @param {unknown} value
 * @param {string} expected
 */
function invalid(what, value, expected) {
  return new TypeError(`Invalid ${what}: ${inspect(value)} is not ${expected}`);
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
 * @param {string} what
 * @param {unknown} value
 */
function requireObject(what, value) {
  if (typeof value !== 'object' || !value || Array.isArray(value)) {
    throw invalid(what, value, 'an object');
  }
}

module.exports = { amount, invalid, oneOf, requireObject };
