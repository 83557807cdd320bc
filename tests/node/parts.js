// What the suites share. tests/node/project.py gives each a working directory and state of its own.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const { AgentVM } = require('agentvm-kvm');

const SMALL = ['--cpus=1', '--memory=256M'];
const PATIENCE_MS = 120_000;

const smallVM = (options) => new AgentVM({ sandboxOptions: SMALL, ...options });

/** Runs `body` with a started VM, which is then stopped. */
async function withVM(options, body) {
  const vm = smallVM(options);
  try {
    await vm.start();
    return await body(vm);
  } finally {
    await vm.stop();
  }
}

/** The output of a command that must succeed. */
async function output(vm, command) {
  const { stdout, stderr, exitCode } = await vm.exec(command);
  assert.equal(exitCode, 0, `${command}: ${stderr}`);
  return stdout;
}

const report = (...args) => JSON.parse(execFileSync('agentvm-kvm', [...args, '--json']));

async function waitFor(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `waited in vain for ${condition}`);
    await sleep(50);
  }
}

/** The port that `server` has on the loopback. */
async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

module.exports = { SMALL, listen, output, report, smallVM, waitFor, withVM };
