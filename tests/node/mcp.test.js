// `agentvm-kvm mcp`, driven by the protocol's own client.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
const { SMALL, report, waitFor } = require('./parts');

const POLICY = [
  '--workspace=.',
  '--mount=fixed:/fixed:ro',
  '--hide=secret',
  '--max-output=1K',
  '--timeout=100',
];
const PATIENT = { timeout: 300_000 };

test('the MCP server', async (t) => {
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
      ['run_command', 'read_file', 'write_file'],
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
      await call('read_file', { path: 'long' }),
      `ok: ${'€'.repeat(341)}\n[output cut: the file goes on at offset 1023]`,
    );
    assert.equal(await call('read_file', { path: 'long', offset: 1023 }), `ok: ${'€'.repeat(59)}`);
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
    assert.match(await run('true', { allow: '*' }), /^error: bad arguments: .*allow/);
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
