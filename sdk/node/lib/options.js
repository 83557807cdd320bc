// The options of AgentVM's constructor: checking them, and the flags that they become.
'use strict';

const path = require('node:path');
const { amount, flag, invalid, requireObject, requireOptions, text } = require('./checks');
const { errorOf } = require('./errors');

const WORKSPACE = '/workspace';
const DEFAULT_RATE_LIMIT = 2 * 1024 * 1024;
const MAC = /^[\da-f][02468ace](:[\da-f]{2}){5}$/i; // an odd first byte is a group's address
const KNOWN = [
  ...['mounts', 'review', 'image', 'cpus', 'memory', 'spare', 'sandboxOptions'],
  ...['network', 'hostLoopback', 'mac', 'networkRateLimit'],
  ...['debug', 'interactive', 'persistentRoot', 'persistentRootDir', 'timeout', 'wasmPath'],
];

/**
 * @param {string} guest
 * @param {string | import('..').Mount} given
 */
function resolveMount(guest, given) {
  if (!path.isAbsolute(guest) || guest.includes(':/')) {
    throw invalid('mount', guest, 'an absolute path of the guest, with no ":/"');
  }
  const mount = given && typeof given === 'object' ? given : { path: given };
  requireOptions('mount', mount, ['path', 'readOnly']);
  if (typeof mount.path !== 'string' || !mount.path) throw invalid('mount', given, 'a path');
  return {
    guest: path.resolve(text('mount', guest)),
    host: path.resolve(text('mount', mount.path)),
    readOnly: flag('readOnly', mount.readOnly),
  };
}

/** @param {import('..').AgentVMOptions} options */
function resolveOptions(options) {
  requireOptions('options', options, KNOWN);
  const { mac, image, memory, persistentRootDir, sandboxOptions = [] } = options;
  if (!Array.isArray(sandboxOptions)) throw invalid('sandboxOptions', sandboxOptions, 'an array');
  if (mac && !MAC.test(mac)) throw invalid('mac', mac, 'a unicast MAC address');
  if (image !== undefined) text('image', image);
  if (typeof memory === 'string') text('memory', memory);
  else amount('memory', memory);
  requireObject('mounts', options.mounts ?? {});

  const mounts = Object.entries(options.mounts ?? {}).map((entry) => resolveMount(...entry));
  const workspace = mounts.find(({ guest }) => guest === WORKSPACE);
  if (flag('review', options.review) && (!workspace || workspace.readOnly)) {
    throw errorOf('usage', 'review needs a /workspace mount that is not read-only');
  }
  return {
    ...options,
    sandboxOptions: sandboxOptions.map((option) => text('sandboxOptions', String(option))),
    mounts,
    workspace: workspace?.host,
    cpus: amount('cpus', options.cpus),
    spare: amount('spare', options.spare),
    network: flag('network', options.network, true),
    hostLoopback: flag('hostLoopback', options.hostLoopback),
    persistentRoot: flag('persistentRoot', options.persistentRoot),
    interactive: flag('interactive', options.interactive),
    networkRateLimit: amount('networkRateLimit', options.networkRateLimit) ?? DEFAULT_RATE_LIMIT,
    persistentRootDir: persistentRootDir
      ? path.resolve(text('persistentRootDir', persistentRootDir))
      : undefined,
    timeout: amount('timeout', options.timeout),
  };
}

/** @param {ReturnType<typeof resolveMount>} mount */
function mountFlags({ guest, host, readOnly }) {
  if (guest !== WORKSPACE) return [`--mount=${host}:${guest}:${readOnly ? 'ro' : 'rw'}`];
  return [`--workspace=${host}`, ...(readOnly ? ['--workspace-mode=ro'] : [])];
}

/**
 * All but sandboxOptions, which go last.
 * @param {ReturnType<typeof resolveOptions>} options
 */
function flagsOf({ network, networkRateLimit, mounts, review, image, cpus, memory, spare }) {
  const values = {
    workdir: '/',
    net: network ? 'open' : 'none',
    'rate-limit': Math.ceil(networkRateLimit),
    'workspace-mode': review ? 'review' : undefined,
    image,
    cpus,
    memory,
    spare: spare ? `${Math.ceil(spare)}ms` : undefined,
  };
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  return [...given.map(([name, value]) => `--${name}=${value}`), ...mounts.flatMap(mountFlags)];
}

module.exports = { flagsOf, resolveOptions };
