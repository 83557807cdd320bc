// What AgentVM has beyond the original's interface.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const { text } = require('node:stream/consumers');
const { test } = require('node:test');
const { AgentVM } = require('agentvm-kvm');
const { output, report, smallVM, waitFor, withVM } = require('./parts');

const BYTES = Buffer.from(Array.from({ length: 700_000 }, (_, i) => i % 251));

test('one VM', async (t) => {
  fs.mkdirSync('project');
  fs.mkdirSync('fixed');
  fs.writeFileSync('project/kept', 'mine\n');
  const mounts = { '/workspace': 'project', '/fixed': { path: 'fixed', readOnly: true } };

  await withVM({ mounts }, async (vm) => {
    const runs = async (pattern) => (await vm.run(['pgrep', '-xf', pattern])).exitCode === 0;

    await t.test('exec has cwd, env and stdin, for that call alone', async () => {
      await output(vm, 'cd /usr; export A=kept');
      const options = { cwd: 'bin', env: { B: "it's $A" }, stdin: 'in' };
      assert.equal(
        (await vm.exec('echo $PWD $A $B; cat', options)).stdout,
        "/usr/bin kept it's $A\nin",
      );
      assert.equal(await output(vm, `echo $PWD \${B-no} #${'x'.repeat(200_000)}`), '/usr no');
      assert.equal((await vm.exec('echo ran', { cwd: '/absent' })).exitCode, 126);
    });

    await t.test('run takes arguments and bytes, and tells why it could not start', async () => {
      const chunks = [];
      const onStdout = (chunk) => chunks.push(chunk);
      const { stdout } = await vm.run(['cat'], { stdin: BYTES, encoding: 'buffer', onStdout });
      assert.ok(stdout.equals(BYTES) && Buffer.concat(chunks).equals(BYTES));
      const options = { user: 'nobody', cwd: '/tmp', env: { A: 'b' } };
      assert.equal((await vm.run('echo $USER $PWD $A', options)).stdout, 'nobody /tmp b\n');
      const { exitCode, stderr, reason } = await vm.run(['absent', '$(x)']);
      assert.deepEqual([exitCode, stderr], [127, '']);
      assert.match(reason, /absent: No such file/);
    });

    await t.test('commands run side by side, and stream', async () => {
      const reader = await vm.spawn('read line; echo "got $line"; mkfifo /tmp/p; cat /tmp/p >&2');
      reader.stdin.write('one\n');
      assert.equal(String(await once(reader.stdout, 'data')), 'got one\n');
      await vm.run('until [ -p /tmp/p ]; do sleep 0.1; done; echo two >/tmp/p');
      assert.deepEqual(await reader.wait(), { exitCode: 0 });
      assert.equal(await text(reader.stderr), 'two\n');
    });

    await t.test('a terminal is resized, and a signal arrives', async () => {
      const terminal = { rows: 10, columns: 20 };
      const shell = await vm.spawn('read; stty size; exec sleep 1000', { terminal });
      let screen = '';
      shell.stdout.on('data', (chunk) => (screen += chunk));
      shell.resize({ rows: 30, columns: 90 });
      await waitFor(async () => (await vm.run('stty size </dev/pts/0')).stdout === '30 90\n');
      shell.stdin.write('\n');
      await waitFor(() => screen.includes('30 90'));
      shell.kill('SIGTERM');
      assert.equal((await shell.wait()).exitCode, 143);
    });

    await t.test('an abort ends a command, or takes it out of the queue', async () => {
      const [first, second] = [new AbortController(), new AbortController()];
      const running = vm.exec('sleep 998 & sleep 998', { signal: first.signal });
      const queued = vm.exec('touch /tmp/ran', { signal: second.signal });
      second.abort();
      await assert.rejects(queued, { name: 'AbortError', kind: 'aborted' });
      await waitFor(() => runs('sleep 998'));
      first.abort('why');
      await assert.rejects(running, { name: 'AbortError', cause: 'why' });
      await waitFor(async () => !(await runs('sleep 998')));
      assert.equal((await vm.exec('test -e /tmp/ran')).exitCode, 1);

      const onStdout = () => assert.fail('a listener fails');
      await assert.rejects(vm.run('yes', { onStdout }), /a listener fails/);
    });

    await t.test('files', async () => {
      const { files } = vm;
      await files.write('/tmp/a/b', BYTES);
      await files.rename('/tmp/a/b', '/tmp/a/é');
      await files.mkdir('/tmp/a/c/d');
      assert.ok((await files.read('/tmp/a/é')).equals(BYTES));
      const listed = (await files.list('/tmp/a')).map(({ name, type }) => `${type} ${name}`);
      assert.deepEqual(listed, ['directory c', 'file é']);
      assert.equal((await files.stat('/tmp/a/é')).size, BYTES.length);
      await files.download('/tmp/a', 'a:copy');
      await files.remove('/tmp/a');
      assert.equal(await files.exists('/tmp/a'), false);
      await assert.rejects(files.read('/tmp/a/é'), { kind: 'not-found', message: /No such/ });
      await files.upload('a:copy', '/tmp/back');
      assert.equal(await files.exists('/tmp/back/c/d'), true);
      await assert.rejects(files.write('/fixed/a', ''), /Read-only/);
    });

    await t.test('a denial is in the result, the list and the events', async () => {
      const events = vm.events();
      assert.equal((await events.next()).value.state, 'running');
      vm.setFirewall({ default: 'deny' });
      const { denials } = await vm.run(': </dev/tcp/denied.test/80');
      assert.equal(denials[0].name, 'denied.test');
      assert.equal((await vm.denials())[0].name, 'denied.test');
      assert.equal((await events.next()).value.name, 'denied.test');
      await events.return();
    });

    await t.test('another object connects, and leaves it running', async () => {
      const forward = await vm.addPortForward({ hostPort: 7391, guestPort: 80 });
      const other = await AgentVM.connect(vm.name);
      assert.deepEqual(other.listPortForwards(), [forward]);
      assert.equal((await other.run('readlink /proc/self/fd/0')).stdout, '/dev/null\n');
      assert.equal(await other.files.read('/workspace/kept', 'utf8'), 'mine\n');
      const left = await other.spawn(['sleep', '997']);
      await other.stop();
      await assert.rejects(left.wait(), { kind: 'wrong-state' });
      assert.equal((await vm.info()).state, 'running');
      assert.deepEqual(
        (await AgentVM.list()).map(({ name }) => name),
        [vm.name],
      );
    });

    await t.test('a change is shown, and undone even after the stop', async () => {
      assert.deepEqual([await vm.workspace.diff(), await vm.workspace.changes()], ['', []]);
      await output(vm, 'cd /workspace; rm kept; touch new');
      assert.match(await vm.workspace.diff({ paths: ['kept'] }), /^-mine$/m);
      assert.equal((await vm.workspace.history())[0].command, 'cd /workspace; rm kept; touch new');
      await vm.stop();
      assert.deepEqual((await vm.workspace.undo()).undone.sort(), ['kept', 'new']);
      assert.deepEqual(fs.readdirSync('project'), ['kept']);
    });
  });
});

test('changes under review wait for apply, and connect starts what is stopped', async () => {
  fs.mkdirSync('reviewed');
  const name = await withVM({ mounts: { '/workspace': 'reviewed' }, review: true }, async (vm) => {
    await output(vm, 'cd /workspace; touch good bad');
    await vm.workspace.discard({ paths: ['bad'] });
    return vm.name;
  });
  assert.deepEqual(fs.readdirSync('reviewed'), []);
  const vm = await AgentVM.connect(name);
  assert.deepEqual((await vm.workspace.apply()).applied, ['good']);
  await vm.stop();
  execFileSync('agentvm-kvm', ['destroy', name]);
});

test('a stop leaves a spare, which the next start takes', async () => {
  const vm = smallVM({ spare: 3_600_000 });
  await vm.start();
  await vm.stop();
  await waitFor(() => report('list')[0]?.state === 'spare');
  const [{ name }] = report('list');
  await vm.start();
  assert.deepEqual([vm.name, await output(vm, 'echo ran')], [name, 'ran']);
  await vm.stop();
  await waitFor(() => report('list')[0]?.state === 'spare'); // so that it can be cleaned up
});
