// From AgentVM's firewalls and forwards to agentvm-kvm's rules and forwards.
'use strict';

const net = require('node:net');
const dgram = require('node:dgram');
const { once } = require('node:events');
const { invalid, oneOf, requireOptions } = require('./checks');
const { withKind } = require('./errors');

const GUEST = '192.168.127.3';
const GATEWAY = '192.168.127.1';
const LOOPBACK = '127.0.0.1'; // in a rule, what the guest reaches at the gateway
const NAME = /^(?=.{1,253}$)(\*\.)?([\w-]{1,63}\.)*(?!\d+\.?$|localhost\.?$)[\w-]{1,63}\.?$/i;

/**
 * @param {string} what
 * @param {unknown} value
 */
function portNumber(what, value) {
  const port = /^\s*\d+\s*$/.test(String(value)) ? Number(value) : 0;
  if (port < 1 || port > 65535) throw invalid(what, value, 'a port from 1 to 65535');
  return port;
}

/**
 * @param {string} what
 * @param {string} value
 */
function address(what, value) {
  if (!net.isIPv4(value)) throw invalid(what, value, 'an IPv4 address');
  return value;
}

/** @param {unknown} value */
function portRange(value) {
  if (value === '*' || value === '') return '';
  const [first, last = first, ...rest] = String(value).split('-');
  const range = [portNumber('port', first), portNumber('port', last)];
  if (rest.length || range[0] > range[1]) throw invalid('port', value, 'a range from low to high');
  return `:${range.join('-')}`;
}

/**
 * The first address of a range, which people often write from one of its hosts.
 * @param {string} host
 * @param {number} bits
 */
function rangeStart(host, bits) {
  const mask = (/** @type {number} */ i) => 0xff00 >> Math.max(0, Math.min(8, bits - 8 * i));
  return host
    .split('.')
    .map((byte, i) => Number(byte) & mask(i))
    .join('.');
}

/**
 * The gateway stands for the host's loopback, which is what gets judged.
 * @param {string} remote
 * @param {boolean} inbound
 * @param {boolean} coversLoopback  whether `*` does, and a range that holds the gateway
 */
function targets(remote, inbound, coversLoopback) {
  const [, host, bits = '32'] = /^([\d.]+)(?:\/(\d|[12]\d|3[0-2]))?$/.exec(remote) ?? [];
  if (remote === '*') return coversLoopback ? [LOOPBACK, '*'] : ['*'];
  if (host && net.isIPv4(host)) {
    const start = rangeStart(host, Number(bits));
    const range = `${start}/${bits}`;
    if (start === GATEWAY && !inbound) return [LOOPBACK];
    const holdsGateway = rangeStart(GATEWAY, Number(bits)) === start;
    return coversLoopback && holdsGateway ? [LOOPBACK, range] : [range];
  }
  if (!inbound && NAME.test(remote)) return [remote];
  throw invalid('remote', remote, `${inbound ? '' : 'a name, '}an address, a CIDR range or '*'`);
}

/**
 * @param {import('..').FirewallRule} rule
 * @param {boolean} hostLoopback
 */
function ruleLines(rule, hostLoopback) {
  requireOptions('rule', rule, ['id', 'direction', 'protocol', 'remote', 'port', 'action']);
  const inbound = oneOf('direction', rule.direction, ['in', 'out']) === 'in';
  const protocol = oneOf('protocol', rule.protocol, ['tcp', 'udp']);
  const action = oneOf('action', rule.action, ['allow', 'deny']);
  const ports = portRange(rule.port);
  const coversLoopback = !inbound && (hostLoopback || action === 'deny');
  return targets(String(rule.remote ?? '*'), inbound, coversLoopback).map(
    (target) => `${action} ${inbound ? 'in:' : ''}${target}${ports}/${protocol}`,
  );
}

/**
 * The live rules for a sandbox that has `--net open`.
 * @param {import('..').Firewall} firewall
 * @param {boolean} hostLoopback  without it, only a rule for the gateway itself opens the loopback
 */
function firewallLines(firewall, hostLoopback) {
  requireOptions('firewall', firewall, ['default', 'rules']);
  const { default: otherwise = 'allow', rules = [] } = firewall;
  if (!Array.isArray(rules)) throw invalid('rules', rules, 'an array');
  const lines = rules.flatMap((rule, index) => {
    try {
      return ruleLines(rule, hostLoopback);
    } catch (error) {
      const message = `Firewall rule ${rule?.id ?? index}: ${Object(error).message}`;
      throw withKind(new TypeError(message, { cause: error }), 'usage');
    }
  });
  if (oneOf('default action', otherwise, ['allow', 'deny']) === 'deny') {
    return [...lines, 'deny *', 'deny in:*'];
  }
  return hostLoopback ? [...lines, `allow ${LOOPBACK}`] : lines;
}

/**
 * @param {import('..').PortForwardOptions} given
 * @returns {import('..').PortForward}
 */
function completeForward(given) {
  requireOptions('port forward', given, ['hostPort', 'guestPort', 'guestHost', 'protocol', 'bind']);
  return {
    hostPort: portNumber('hostPort', given.hostPort),
    guestPort: portNumber('guestPort', given.guestPort),
    guestHost: address('guestHost', given.guestHost ?? GUEST),
    protocol: oneOf('protocol', given.protocol ?? 'tcp', ['tcp', 'udp']),
    bind: address('bind', given.bind ?? LOOPBACK),
  };
}

/**
 * From an item of `forward list --json`.
 * @param {Record<string, any>} listed
 * @returns {[number, import('..').PortForward]}
 */
function forwardEntry(listed) {
  const { bind, protocol, 'host-port': hostPort, 'guest-port': guestPort } = listed;
  const guestHost = listed['guest-address'] ?? GUEST;
  return [hostPort, { hostPort, guestPort, guestHost, protocol, bind }];
}

/**
 * With no address of the guest's, a forward finds its server on the loopback too.
 * @param {import('..').PortForward} forward
 */
function forwardText({ bind, hostPort, guestHost, guestPort, protocol }) {
  const guest = guestHost === GUEST ? guestPort : `${guestHost}:${guestPort}`;
  return `${bind}:${hostPort}:${guest}/${protocol}`;
}

/**
 * Rejects as a bind would, with a code such as EADDRINUSE.
 * @param {import('..').PortForward} forward
 */
async function checkFree({ bind, hostPort, protocol }) {
  const probe =
    protocol === 'tcp'
      ? net.createServer((client) => client.destroy()).listen(hostPort, bind)
      : dgram.createSocket('udp4').bind(hostPort, bind);
  try {
    await once(probe, 'listening');
  } catch (error) {
    throw withKind(error);
  } finally {
    await new Promise((resolve) => probe.close(() => resolve(undefined)));
  }
}

module.exports = {
  GUEST,
  GATEWAY,
  firewallLines,
  completeForward,
  forwardEntry,
  forwardText,
  checkFree,
};
