// AgentVM on agentvm-kvm. index.d.ts documents it, and tsc checks this class against that one.
'use strict';

const path = require('node:path');
const { data, flag, requireOptions, text } = require('./lib/checks');
const { errorOf, unlessAborted, withKind } = require('./lib/errors');
const { Files } = require('./lib/files');
const network = require('./lib/network');
const { flagsOf, resolveOptions } = require('./lib/options');
const { Program, ending } = require('./lib/program');
const { checkOptions, decoded, requestOf } = require('./lib/requests');
const { prepareRoot } = require('./lib/root');
const { OwnedSandbox, Sandbox } = require('./lib/sandbox');
const { Shell } = require('./lib/shell');
const { Workspace } = require('./lib/workspace');

const SHELL_FAILED = 125;

/**
 * All that lasts from one start() to the next stop().
 * @typedef {object} Boot
 * @property {Sandbox} sandbox
 * @property {Shell} shell
 * @property {Promise<void>} started
 * @property {Promise<void>} [stopped]
 * @property {Promise<unknown>} queue
 * @property {boolean} hasPolicy  from then on, changes to the network go to the sandbox at once
 * @property {boolean} isReady
 * @property {string} [rootDirectory]
 * @property {import('node:stream').Writable} [keyboard]
 */

/** @typedef {import('./index').AgentVM} Declared */
/** @implements {Declared} */
class AgentVM {
  /** @type {Declared['onStdout']} */
  onStdout = null;
  /** @type {Declared['onStderr']} */
  onStderr = null;
  /** @type {Declared['onExit']} */
  onExit = null;

  #options;
  #rules;
  #isSwitchedOn = true;
  /** @type {Map<number, import('./index').PortForward>} */
  #forwards = new Map();
  /** @type {Boot | undefined} */
  #boot;
  /** @type {Promise<void> | undefined} */
  #stopping;
  #stopCount = 0;
  /** @type {string | undefined} */
  #whyEnded;
  /** @type {string | undefined} the sandbox that connect() found */
  #connectedTo;
  /** @type {string | undefined} */
  #lastName;

  /** @param {import('./index').AgentVMOptions} options */
  constructor(options = {}) {
    this.#options = resolveOptions(options);
    this.#rules = network.firewallLines({}, this.#options.hostLoopback);
    this.files = new Files((task) => this.#whenStarted(({ sandbox }) => task(sandbox)));
    this.workspace = new Workspace(() => this.#lastName, this.#options.workspace);
  }

  /** @type {typeof import('./index').AgentVM.connect} */
  static async connect(name, options = {}) {
    requireOptions('options of connect', options, ['timeout']);
    const vm = new AgentVM(options);
    const found = await new Program().json(['status', `--name=${text('name', name)}`]);
    if (found.state === 'absent') throw errorOf('not-found', `there is no sandbox named ${name}`);
    vm.#connectedTo = vm.#lastName = found.name;
    await vm.start();
    return vm;
  }

  static async list() {
    return new Program().json(['list']);
  }

  get isReady() {
    return this.#boot?.isReady ?? false;
  }

  get name() {
    return this.#boot?.sandbox.name || undefined;
  }

  async start() {
    if (this.#stopping) {
      const stopCount = this.#stopCount;
      await this.#stopping; // until then, the last boot has the root and the ports
      if (stopCount !== this.#stopCount) {
        throw errorOf('wrong-state', 'the VM was stopped while it started');
      }
    }
    try {
      this.#boot ??= this.#connectedTo ? this.#join(this.#connectedTo) : this.#launch();
    } catch (error) {
      throw withKind(error);
    }
    return this.#boot.started;
  }

  async stop() {
    this.#stopCount++;
    this.#forwards.clear();
    if (this.#boot) this.#end(this.#boot);
    return this.#stopping;
  }

  /**
   * @param {string} command
   * @param {import('./index').ExecOptions} options
   */
  async exec(command, options = {}) {
    text('command', command);
    checkOptions('exec', options);
    const all = { ...options, timeout: options.timeout ?? this.#options.timeout };
    return unlessAborted(
      this.#enqueue(({ shell }) => shell.run(command, all)),
      options.signal,
    );
  }

  /**
   * @param {string | readonly string[]} command
   * @param {import('./index').RunOptions} options
   */
  async run(command, options = {}) {
    checkOptions('run', options);
    const timeout = options.timeout ?? this.#options.timeout;
    const started = await this.#spawn(command, { ...options, timeout }, !options.stdin?.length);
    return decoded(await started.collect(options), options.encoding);
  }

  /** @type {Declared['spawn']} */
  async spawn(command, options = {}) {
    checkOptions('spawn', options);
    return this.#spawn(command, options);
  }

  async info() {
    return this.#whenStarted(({ sandbox }) => sandbox.program.json(['status', sandbox.name]));
  }

  async denials() {
    return this.#whenStarted(({ sandbox }) =>
      sandbox.program.json(['net', 'denials', `--name=${sandbox.name}`]),
    );
  }

  /** @type {Declared['events']} */
  async *events(options = {}) {
    requireOptions('options of events', options, ['signal']);
    yield* await this.#whenStarted(async ({ sandbox }) => sandbox.events(options.signal));
  }

  /** @type {Declared['writeToStdin']} */
  async writeToStdin(keys) {
    if (!this.#options.interactive) {
      throw errorOf('usage', 'writeToStdin needs the option `interactive`');
    }
    data('data', keys);
    const boot = this.#current();
    await boot.started;
    return new Promise((resolve, reject) =>
      boot.keyboard?.write(keys, (error) =>
        error ? reject(withKind(error, 'wrong-state')) : resolve(),
      ),
    );
  }

  async setupNetwork() {
    if (!this.#options.network) throw errorOf('usage', 'Network is not enabled');
    return this.#enqueue(async () => ({ ip: network.GUEST, gateway: network.GATEWAY }));
  }

  /** @type {Declared['setNetworkEnabled']} */
  setNetworkEnabled(enabled) {
    const on = flag('enabled', enabled);
    if (this.#options.network) this.#tell('net-switch', { on });
    this.#isSwitchedOn = on;
  }

  /** @type {Declared['setFirewall']} */
  setFirewall(firewall = {}) {
    const rules = network.firewallLines(firewall, this.#options.hostLoopback);
    if (this.#options.network) this.#tell('net-add', { rules, replace: true });
    this.#rules = rules;
  }

  clearFirewall() {
    this.setFirewall({});
  }

  /** @type {Declared['addPortForward']} */
  async addPortForward(options) {
    const forward = network.completeForward(options);
    if (!this.#forwards.has(forward.hostPort)) await network.checkFree(forward);
    if (this.#forwards.has(forward.hostPort)) {
      throw errorOf('exists', `Port forward already exists for host port ${forward.hostPort}`);
    }
    this.#tell('forward-add', { forward: network.forwardText(forward) });
    this.#forwards.set(forward.hostPort, forward);
    return { ...forward };
  }

  /** @type {Declared['removePortForward']} */
  removePortForward(hostPort) {
    const forward = this.#forwards.get(hostPort);
    if (forward) this.#tell('forward-remove', { forward: `${hostPort}/${forward.protocol}` });
    return this.#forwards.delete(hostPort);
  }

  listPortForwards() {
    return Array.from(this.#forwards.values(), (forward) => ({ ...forward }));
  }

  snapshotRoot() {
    return this.#enqueue(async ({ sandbox, rootDirectory }) => {
      if (!rootDirectory) throw errorOf('usage', 'persistentRoot is not enabled');
      const output = `--output=${path.join(rootDirectory, 'root.tar')}`;
      await sandbox.program.output(['image', 'export', sandbox.name, output]);
      return { stdout: '', stderr: '', exitCode: 0 };
    });
  }

  /**
   * @param {string | readonly string[]} command
   * @param {import('./index').SpawnOptions} options
   */
  #spawn(command, options, hasNoInput = false) {
    const request = { ...requestOf(command, options), 'no-input': hasNoInput };
    const started = this.#whenStarted(({ sandbox }) => sandbox.spawn(request, options.signal));
    return unlessAborted(started, options.signal);
  }

  #launch() {
    const { persistentRoot, sandboxOptions, debug } = this.#options;
    const program = new Program();
    const root = persistentRoot ? prepareRoot(program, this.#options) : undefined;
    const flags = [...flagsOf(this.#options), ...(root?.options ?? []), ...sandboxOptions];
    const sandbox = new OwnedSandbox(program, flags, Boolean(debug));
    const boot = this.#begin(sandbox, async () => {
      await sandbox.ready;
      this.#lastName = sandbox.name;
      await this.#configure(boot, sandbox);
    });
    boot.rootDirectory = root?.directory;
    sandbox.ended.then((reason) => this.#endByItself(boot, reason));
    return boot;
  }

  /**
   * The sandbox keeps the policy that it has.
   * @param {string} name
   */
  #join(name) {
    const program = new Program();
    const boot = this.#begin(new Sandbox(program, name), async () => {
      const { state } = await program.json(['status', name]);
      if (state !== 'running') await program.json([state === 'paused' ? 'resume' : 'start', name]);
      const open = await program.json(['forward', 'list', name]);
      this.#forwards = new Map(open.map(network.forwardEntry));
      boot.hasPolicy = true;
    });
    return boot;
  }

  /**
   * @param {Sandbox} sandbox
   * @param {() => Promise<void>} prepare
   */
  #begin(sandbox, prepare) {
    /** @type {Boot} */
    const boot = {
      sandbox,
      shell: new Shell(sandbox),
      started: prepare().then(
        () => {
          boot.isReady = true;
        },
        async (error) => {
          await this.#end(boot);
          throw withKind(error);
        },
      ),
      queue: Promise.resolve(),
      hasPolicy: false,
      isReady: false,
    };
    this.#whyEnded = undefined;
    return boot;
  }

  /**
   * No program runs in the guest until the rules hold, and no port is open.
   * @param {Boot} boot
   * @param {OwnedSandbox} sandbox
   */
  async #configure(boot, sandbox) {
    const { mac, interactive, network: hasNetwork } = this.#options;

    if (hasNetwork) sandbox.request('net-add', { rules: this.#rules, replace: true });
    if (!hasNetwork || !this.#isSwitchedOn) sandbox.request('net-switch', { on: false });
    for (const forward of this.#forwards.values()) {
      sandbox.request('forward-add', { forward: network.forwardText(forward) });
    }
    boot.hasPolicy = true;
    if (mac && hasNetwork) {
      const command = ['ip', 'link', 'set', 'dev', 'eth0', 'address', mac];
      await sandbox.program.output(['exec', sandbox.name, '--user=0', '--', ...command]);
    }
    if (interactive) this.#openTerminal(boot, sandbox);
  }

  /**
   * Given this program's terminal as its standard error, agentvm-kvm copies the size from it.
   * @param {Boot} boot
   * @param {OwnedSandbox} sandbox
   */
  #openTerminal(boot, sandbox) {
    const { program, name } = sandbox;
    const stderr = process.stderr.isTTY ? 'inherit' : 'pipe';
    const child = program.spawn(['exec', name, '--tty', '--quiet'], { stderr });
    const resize = () => child.kill('SIGWINCH');

    boot.keyboard = child.stdin;
    child.stdout.on('data', (bytes) => this.onStdout?.(bytes));
    child.stderr?.on('data', (bytes) => this.onStderr?.(bytes));
    process.stderr.on('resize', resize);
    ending(child)
      .then(
        (status) => (status === SHELL_FAILED && !sandbox.isAlive() ? sandbox.ended : ''),
        (error) => String(error),
      )
      .then((reason) => {
        process.stderr.off('resize', resize);
        return this.#endByItself(boot, reason || undefined);
      });
  }

  /** @param {Boot} boot */
  #end(boot) {
    if (this.#boot === boot) {
      this.#boot = undefined;
      boot.stopped = boot.sandbox.stop(this.#endError());
      this.#stopping = boot.stopped.finally(() => (this.#stopping = undefined));
    }
    return boot.stopped;
  }

  /** For what was under way as the VM ended. */
  #endError() {
    if (this.#whyEnded) return errorOf('host-failure', this.#whyEnded);
    return errorOf('wrong-state', 'the VM was stopped');
  }

  /**
   * @param {Boot} boot
   * @param {string | undefined} reason
   */
  async #endByItself(boot, reason) {
    if (this.#boot !== boot) return;
    this.#whyEnded = reason;
    await this.#end(boot);
    if (this.#options.interactive && boot.isReady) this.onExit?.(reason);
  }

  #current() {
    if (this.#boot) return this.#boot;
    throw errorOf('wrong-state', `VM not ready: ${this.#whyEnded ?? 'it is not started'}`);
  }

  /**
   * @template T
   * @param {(boot: Boot) => Promise<T>} task
   * @param {Boot} boot
   */
  async #whenStarted(task, boot = this.#current()) {
    const requireRunning = () => {
      if (this.#boot !== boot) throw this.#endError();
    };
    await boot.started;
    requireRunning();
    return task(boot).finally(requireRunning);
  }

  /**
   * The same, once the tasks before it have ended.
   * @template T
   * @param {(boot: Boot) => Promise<T>} task
   */
  async #enqueue(task) {
    const boot = this.#current();
    const turn = boot.queue.then(() => this.#whenStarted(task, boot));
    boot.queue = turn.catch(() => {});
    return turn;
  }

  /**
   * Until the sandbox runs, a change is only remembered.
   * @param {string} request
   * @param {object} fields
   */
  #tell(request, fields) {
    if (this.#boot?.hasPolicy) this.#boot.sandbox.request(request, fields);
  }
}

module.exports = { AgentVM };
