// `agentvm-kvm mcp`, driven by the protocol's own client.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const { test } = require('node:test');
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
const current = require('@modelcontextprotocol/client');
const currentStdio = require('@modelcontextprotocol/client/stdio');
const { SMALL, report, waitFor } = require('./parts');

const POLICY = [
  '--workspace=.',
  '--mount=fixed:/fixed:ro',
  '--hide=secret',
  '--max-output=1K',
  '--timeout=100',
  '--max-wait=0',
];
const PATIENT = { timeout: 300_000 };

test('the MCP server', async (t) => {
  execFileSync('git', ['init', '--quiet']);
  fs.mkdirSync('fixed');
  fs.writeFileSync('secret', 'hidden');
  const client = new Client({ name: 'test', version: '1' });
  const args = ['mcp', ...SMALL, ...POLICY];
  t.after(() => client.close());
  await client.connect(
    new StdioClientTransport({ command: 'agentvm-kvm', args, env: process.env }),
    PATIENT,
  );

  async function call(name, fields, options) {
    const { content, isError } = await client.callTool({ name, arguments: fields }, undefined, {
      ...PATIENT,
      ...options,
    });
    assert.equal(content.length, 1);
    return `${isError ? 'error' : 'ok'}: ${content[0].text}`;
  }
  const run = (command, more, options) => call('run_command', { command, ...more }, options);

  await t.test('it lists its tools, and tells its limits', async () => {
    const { tools } = await client.listTools();
    assert.deepEqual(
      tools.map(({ name }) => name),
      ['run_command', 'wait_command', 'read_file', 'write_file'],
    );
    assert.match(client.getInstructions(), /100 seconds.*1024 bytes/);
  });

  await t.test('a command gives its outputs and status', async () => {
    assert.equal(
      await run('pwd; cat', { stdin: 'a\0b' }),
      'ok: /workspace\na\ufffdb\n[exit status 0]',
    );
    assert.equal(
      await run('pwd >&2; exit 3', { workdir: '/etc' }),
      'error: [stderr]\n/etc\n[exit status 3]',
    );
  });

  await t.test('a command may be longer than an argument can be', async () => {
    const command = `cat; wc -c <<END\n${'x'.repeat(200_000)}\nEND`;
    assert.equal(await run(command, { stdin: 'in ' }), 'ok: in 200001\n[exit status 0]');
  });

  await t.test('a lone surrogate is an error, and no hang', async () => {
    await assert.rejects(run('echo \ud83d'), /invalid Unicode/);
  });

  await t.test('progress tells the latest line', async () => {
    const onprogress = ({ message }) => message === 'second' && fs.writeFileSync('heard', '');
    const command = 'echo first; echo second; until [ -e heard ]; do sleep 0.1; done';
    assert.match(await run(command, {}, { onprogress }), /^ok: first/);
  });

  await t.test('the model is told why a guard refuses or holds back', async () => {
    const refused = await run('git config core.fsmonitor evil');
    assert.match(refused, /^error: [^]*\[the host says: .*fsmonitor/);
    const held = await call('write_file', { path: '.envrc', content: 'evil' });
    assert.match(held, /^ok: [^]*\[the host says: a change to .*\.envrc is held back/);
  });

  await t.test('files are written and read', async () => {
    assert.match(await call('write_file', { path: 'new/é.txt', content: 'żółć\n' }), /^ok/);
    assert.equal(fs.readFileSync('new/é.txt', 'utf8'), 'żółć\n');
    assert.equal(await call('read_file', { path: '/workspace/new/é.txt' }), 'ok: żółć\n');
    assert.match(await call('read_file', { path: '/bin/sh' }), /^error: .*not UTF-8 text/);
    assert.match(await call('read_file', { path: '/dev/zero' }), /^error: .*regular file/);
  });

  await t.test('output is capped, and says so', async () => {
    const text = await run('seq 10000');
    assert.match(text, /^ok: 1\n2\n[^]*\[output cut: 47870 bytes [^]*\n10000\n\[exit status 0]$/);
    assert.ok(text.length < 1200);
    fs.writeFileSync('long', '€'.repeat(400));
    assert.equal(
      await run('cat long'),
      `ok: ${'€'.repeat(170)}\n[output cut: 180 bytes are left out here]\n${'€'.repeat(170)}\n[exit status 0]`,
    );
    assert.equal(
      await call('read_file', { path: 'long' }),
      `ok: ${'€'.repeat(341)}\n[output cut: the file goes on at offset 1023]`,
    );
    assert.equal(await call('read_file', { path: 'long', offset: 1023 }), `ok: ${'€'.repeat(59)}`);
  });

  await t.test('with no input, ripgrep searches the directory', async () => {
    assert.match(await run('rg -l €'), /^ok: (.*\n)*long\n/);
  });

  await t.test('no tool widens the policy', async () => {
    assert.match(await call('read_file', { path: 'secret' }), /^error: .*No such file/);
    assert.match(
      await call('read_file', { path: `${process.cwd()}/long` }),
      /^error: .*No such file/,
    );
    assert.match(
      await call('write_file', { path: '/fixed/a', content: '' }),
      /^error: .*Read-only/,
    );
    assert.match(await run('true', { allow: '*' }), /^error: bad arguments: .*allow.*workdir/);
    assert.match(await run('true', { timeout_seconds: '5' }), /timeout_seconds needs .* number/);
    assert.match(await run(': </dev/tcp/denied.test/80'), /firewall refused denied\.test/);
  });

  await t.test('a command ends at its timeout, or when it is cancelled', async () => {
    assert.match(
      await run('sleep 1000', { timeout_seconds: 0.2 }),
      /limit of 0.2 s.*\n.*status 124/,
    );
    const abort = new AbortController();
    const cancelled = assert.rejects(run('touch began; sleep 999', {}, { signal: abort.signal }));
    await waitFor(() => fs.existsSync('began'));
    await client.ping();
    abort.abort();
    await cancelled;
    await waitFor(async () => (await run('pgrep -x sleep')).startsWith('error'));
  });

  await t.test('the sandbox goes with the client', async () => {
    await client.close();
    await waitFor(() => report('list').length === 0);
  });
});

test('a client of the stateless revision waits for a command that outlasts its call', async (t) => {
  const versionNegotiation = { mode: { pin: '2026-07-28' } };
  const client = new current.Client({ name: 'test', version: '1' }, { versionNegotiation });
  const args = ['mcp', ...SMALL, '--workspace=.', '--max-wait=300ms'];
  t.after(() => client.close());
  // For its own class, the client would start a second server only to ask for its revisions.
  class Transport extends currentStdio.StdioClientTransport {}
  await client.connect(new Transport({ command: 'agentvm-kvm', args, env: process.env }), PATIENT);
  assert.equal((await client.listTools()).tools.length, 4);
  const call = async (name, fields) =>
    (await client.callTool({ name, arguments: fields }, PATIENT)).content[0].text;

  const command = String.raw`printf 'a\342'; until [ -e go ]; do sleep 0.1; done; printf '\202\254'`;
  let said = await call('run_command', { command });
  assert.match(said, /\[still running: call wait_command with id 1 /);
  while (!said.includes('a\n')) said += await call('wait_command', { id: 1 });
  fs.writeFileSync('go', '');
  while (!said.includes('exit status')) said += await call('wait_command', { id: 1 });
  assert.equal(said.replace(/\[still running.*?]/g, ''), 'a\n€\n[exit status 0]');

  assert.match(await call('run_command', { command: 'sleep 1000' }), /with id 2 /);
  assert.equal(await call('wait_command', { id: 2, kill: true }), '[exit status 137]');
  assert.match(await call('wait_command', { id: 2 }), /no command 2/);
});
