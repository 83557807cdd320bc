// Whatever needs no sandbox.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const net = require('node:net');
const { test } = require('node:test');
const { AgentVM } = require('agentvm-kvm');
const { listen, report } = require('./parts');

const RULE = { direction: 'out', protocol: 'tcp', remote: '*', port: 443, action: 'allow' };

test('a bad option is named', () => {
  for (const [options, message] of [
    [null, /Invalid options/],
    [{ mounts: 'src' }, /Invalid mounts/],
    [{ mounts: { data: '.' } }, /Invalid mount: 'data'/],
    [{ mounts: { '/data': 7 } }, /Invalid mount: 7/],
    [{ mount: {} }, /Invalid options: 'mount' is not one of mounts/],
    [{ mounts: { '/data': { path: '.', readonly: true } } }, /Invalid mount: 'readonly'/],
    [{ network: 'none' }, /Invalid network: 'none' is not true or false/],
    [{ mounts: { '/data': { path: '.', readOnly: 'no' } } }, /Invalid readOnly/],
    [{ spare: '1h' }, /Invalid spare/],
    [{ mac: '01:00:00:00:00:01' }, /Invalid mac/],
    [{ networkRateLimit: -1 }, /Invalid networkRateLimit/],
    [{ timeout: '5s' }, /Invalid timeout/],
    [{ sandboxOptions: '--cpus=1' }, /Invalid sandboxOptions/],
    [{ sandboxOptions: ['--label=a=\0'] }, /Invalid sandboxOptions/],
    [{ persistentRootDir: 7 }, /Invalid persistentRootDir/],
  ]) {
    assert.throws(() => new AgentVM(options), { name: 'TypeError', kind: 'usage', message });
  }
});

test('a bad rule throws at once', () => {
  const vm = new AgentVM();
  for (const [change, message] of [
    [{ direction: 'up' }, /rule r1: Invalid direction/],
    [{ host: 'a.test' }, /Invalid rule: 'host'/],
    [{ protocol: 'icmp' }, /Invalid protocol/],
    [{ action: undefined }, /Invalid action/],
    [{ port: 65536 }, /Invalid port/],
    [{ port: '9-8' }, /Invalid port/],
    [{ remote: '10.0.0.0/33' }, /Invalid remote/],
    [{ remote: '1.2.3.256' }, /Invalid remote/],
    [{ remote: 'a.test\nallow *' }, /Invalid remote/],
    [{ remote: 'a.test', direction: 'in' }, /Invalid remote/],
  ]) {
    const rules = [{ ...RULE, id: 'r1', ...change }];
    assert.throws(() => vm.setFirewall({ rules }), { kind: 'usage', message });
  }
  assert.throws(() => vm.setFirewall({ default: 'drop' }), /Invalid default/);
  assert.throws(() => vm.setFirewall([RULE]), /Invalid firewall/);
});

test('forwards are checked and remembered before the start', async () => {
  const vm = new AgentVM();
  const server = net.createServer();
  const forward = { hostPort: await listen(server), guestPort: 80 };
  await assert.rejects(vm.addPortForward(forward), { code: 'EADDRINUSE', kind: 'host-failure' });
  server.close();
  const made = await vm.addPortForward(forward);
  const defaults = { guestHost: '192.168.127.3', bind: '127.0.0.1', protocol: 'tcp' };
  assert.deepEqual([made, vm.listPortForwards()], [{ ...forward, ...defaults }, [made]]);
  await assert.rejects(vm.addPortForward(forward), { kind: 'exists', message: /already exists/ });
  await assert.rejects(vm.addPortForward({ hostPort: 1234 }), /Invalid guestPort/);
  assert.equal(vm.removePortForward(forward.hostPort), true);
  assert.equal(vm.removePortForward(forward.hostPort), false);
});

test('a VM that is not started refuses work, and stops at once', async () => {
  const vm = new AgentVM();
  await assert.rejects(vm.exec('true'), { kind: 'wrong-state', message: /not started/ });
  await assert.rejects(vm.exec(['true']), { kind: 'usage', message: /Invalid command/ });
  await assert.rejects(vm.exec('true', null), { kind: 'usage' });
  await assert.rejects(vm.writeToStdin('x'), { kind: 'usage', message: /interactive/ });
  await assert.rejects(new AgentVM({ interactive: true }).writeToStdin(7), { kind: 'usage' });
  await assert.rejects(new AgentVM({ network: false }).setupNetwork(), { kind: 'usage' });
  await assert.rejects(vm.snapshotRoot(), /not started/);
  await vm.stop();
});

test('a bad or unknown option of a command is named', async () => {
  const vm = new AgentVM();
  for (const [call, message] of [
    [() => vm.exec('true', { workdir: '/' }), /options of exec: 'workdir' is not one of cwd/],
    [() => vm.exec('true', { env: { A: 1 } }), /Invalid value of A/],
    [() => vm.exec('true', { env: { 'A=': '' } }), /Invalid env/],
    [() => vm.run('true', { stdin: 1 }), /Invalid stdin/],
    [() => vm.run('true', { encoding: 'latin1' }), /Invalid encoding/],
    [() => vm.run('true', { signal: 'SIGINT' }), /Invalid signal/],
    [() => vm.run([]), /Invalid command/],
    [() => vm.spawn('true', { stdin: '' }), /options of spawn: 'stdin'/],
    [() => vm.spawn('true', { terminal: { rows: 0, columns: 80 } }), /Invalid terminal/],
    [() => vm.files.read('a\0'), /Invalid path/],
    [() => vm.workspace.undo({ since: 'a' }), /options of undo: 'since'/],
    [() => vm.workspace.diff(), /no \/workspace mount/],
    [() => AgentVM.connect('a', { mounts: {} }), /options of connect: 'mounts'/],
  ]) {
    await assert.rejects(call, { kind: 'usage', message });
  }
  await assert.rejects(AgentVM.connect('absent'), { kind: 'not-found' });
});

test('a start that fails says why, and leaves nothing', async () => {
  const persistent = { persistentRoot: true, persistentRootDir: '.' };
  fs.writeFileSync('file', '');
  for (const [options, kind, message] of [
    [{ mounts: { '/a': 'absent' } }, 'usage', /absent.*No such/],
    [{ sandboxOptions: ['--bogus'] }, 'usage', /unknown option/],
    [{ mounts: { '/a': process.env.HOME } }, 'refused', /whole home/],
    [{ persistentRoot: true }, 'usage', /needs persistentRootDir/],
    [{ ...persistent, mounts: { '/a': '.' } }, 'usage', /hidden from the guest/],
    [{ ...persistent, mounts: { '/a': 'absent' } }, 'usage', /ENOENT/],
    [{ ...persistent, persistentRootDir: 'file/root' }, 'host-failure', /ENOTDIR/],
  ]) {
    await assert.rejects(new AgentVM(options).start(), { kind, message });
  }
  assert.deepEqual(report('list'), []);
});

test('without the program, it says how to install it', async () => {
  const { PATH } = process.env;
  process.env.PATH = '/nowhere';
  await assert.rejects(new AgentVM().start(), {
    kind: 'host-failure',
    message: /not on PATH.*make install/,
  });
  process.env.PATH = PATH;
});
