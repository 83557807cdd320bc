// @ts-ignore: without @types/node these are `any`, and the rest of this file still holds
import type { Buffer } from 'node:buffer';
// @ts-ignore
import type { Readable, Writable } from 'node:stream';
type AbortSignal = typeof globalThis extends { AbortSignal: { prototype: infer T } } ? T : never;

export interface Mount {
  /** A directory or a file of the host. */
  path: string;
  readOnly?: boolean;
}

export interface AgentVMOptions {
  /** Directories and files of the host, by their paths in the guest. A plain path is writable. */
  mounts?: Record<string, string | Mount>;
  /** Keeps the guest's changes to /workspace from the host, until workspace.apply(). */
  review?: boolean;
  /** A local name, a registry's reference or a path. Default: 'base', which is Debian. */
  image?: string;
  cpus?: number;
  /** Bytes, or a size such as '8G'. */
  memory?: number | string;
  /**
   * Milliseconds. start() takes a sandbox that was booted beforehand with the same options, if there
   * is one, and stop() leaves a new one that waits so long. Not with persistentRoot or review.
   */
  spare?: number;
  /** Default: true, which reaches every public address. */
  network?: boolean;
  /** Lets the guest reach every port of the host's loopback, at the gateway. Default: false. */
  hostLoopback?: boolean;
  /** The guest's MAC address. */
  mac?: string;
  /** Bytes a second in each direction. Default: 2 MiB. 0 lifts the limit. */
  networkRateLimit?: number;
  /** Prints the sandbox's events, such as denied connections, on standard error. */
  debug?: boolean;
  /** Runs a login shell on a terminal: see writeToStdin, onStdout and onExit. */
  interactive?: boolean;
  /** Keeps the guest's root for the next AgentVM that has the same persistentRootDir. */
  persistentRoot?: boolean;
  /** Default: a directory of the /workspace mount's own, in agentvm-kvm's state. */
  persistentRootDir?: string;
  /** The default for each exec and run, in milliseconds. Default: none. */
  timeout?: number;
  /** More options of `agentvm-kvm run`, such as `['--hide=.env', '--disk=8G']`. */
  sandboxOptions?: string[];
  /** Ignored. */
  wasmPath?: string;
}

export interface CommandOptions {
  /** The directory, in the guest. */
  cwd?: string;
  /** Added to the sandbox's variables. */
  env?: Record<string, string | undefined>;
  /** Milliseconds, after which the command and its descendants end, with exitCode 124. */
  timeout?: number;
  /** Ends the command and its descendants, and rejects with an AbortError. */
  signal?: AbortSignal;
}

export interface CaptureOptions {
  /** The whole of the command's input. Default: none. */
  stdin?: string | Uint8Array;
  /** The bytes that are kept of each output. Default: 64 MiB. */
  maxBuffer?: number;
  /** With 'buffer', the outputs are bytes. Default: 'utf8' | 'utf-8'. */
  encoding?: 'utf8' | 'utf-8' | 'buffer';
  /** These get all output as it comes. If one throws, the command ends, and the call rejects. */
  onStdout?: (chunk: Buffer) => void;
  onStderr?: (chunk: Buffer) => void;
}

export interface ExecOptions extends CommandOptions, CaptureOptions {}

export interface RunOptions extends ExecOptions {
  /** USER or USER:GROUP, in the guest. */
  user?: string;
}

export interface TerminalSize {
  rows: number;
  columns: number;
}

export interface SpawnOptions extends CommandOptions {
  user?: string;
  /** Gives the command a terminal, on which all output is `stdout`. */
  terminal?: TerminalSize;
}

/** A connection that the firewall has refused. The guest chooses the name. */
export interface Denial {
  name: string;
  port: number | null;
  protocol: string;
  direction: string;
  reason: string;
  detail: string;
  /** The rule that denied it, and one that would allow it. */
  rule: string | null;
  allow: string | null;
  count: number;
  serial: number;
}

/** The optional fields are present only where they apply. */
export interface Outcome {
  /** 128+N after signal N, 124 after a timeout, 126 or 127 if it could not start. */
  exitCode: number;
  timedOut?: true;
  /** Why it could not start. */
  reason?: string;
  /** What the firewall refused while it ran. */
  denials?: Denial[];
}

export interface ExecResult<Output = string> extends Outcome {
  /** As text from exec, it has no white space at either end. */
  stdout: Output;
  stderr: Output;
  /** An output was longer than maxBuffer. */
  truncated?: true;
}

/** A command under way. It waits while its output is not read. */
export interface Command {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Resolves for any status. It rejects if the VM stops or dies, or on an abort. */
  wait(): Promise<Outcome>;
  /** Ends it and all its descendants; or sends a signal, such as 'SIGINT', to its process group. */
  kill(signal?: string): void;
  resize(size: TerminalSize): void;
}

/** As the guest describes it. A link is not followed. */
export interface FileEntry {
  name: string;
  type: 'file' | 'directory' | 'link' | 'other';
  size: number;
  mode: number;
  uid: number;
  gid: number;
  /** Seconds since 1970. */
  modified: number;
  /** A link's. */
  target: string | null;
}

/** The guest's files. A path where nothing is rejects with the kind 'not-found'. */
export interface Files {
  /** A regular file of up to 256 MiB. */
  read(path: string, encoding?: 'buffer'): Promise<Buffer>;
  read(path: string, encoding: 'utf8' | 'utf-8'): Promise<string>;
  /** Makes the directories above it too. */
  write(path: string, content: string | Uint8Array): Promise<void>;
  list(path?: string): Promise<FileEntry[]>;
  stat(path: string): Promise<FileEntry>;
  exists(path: string): Promise<boolean>;
  /** As `mkdir -p`. */
  mkdir(path: string): Promise<void>;
  /** As `rm -r`. */
  remove(path: string): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** These two copy a file or a tree of any size, as `cp -r` does. */
  upload(hostPath: string, guestPath: string): Promise<void>;
  download(guestPath: string, hostPath: string): Promise<void>;
}

export interface ChangeSelection {
  /** The host's directory of another mount than /workspace. */
  directory?: string;
  /** Files or directories, from the top of the mount. Default: all. */
  paths?: string[];
}

export interface Step {
  step: string;
  /** Seconds since 1970. */
  time: number;
  sandbox: string;
  command: string;
  files: number;
  damaged?: string;
}

export interface Change {
  path: string;
  status: 'added' | 'modified' | 'deleted';
  insertions: number;
  deletions: number;
  binary: boolean;
  /** It is a part of git's own metadata. */
  git: boolean;
  conflict: boolean;
  merged?: true;
  ignored?: true;
  held?: true;
  'renamed-from'?: string;
  'renamed-to'?: string;
}

export interface Refusal {
  path: string;
  reason: string;
}

/** What the guest has changed in the mounts. All of these work after stop() too. */
export interface Workspace {
  /** The steps that undo can go back to, oldest first. */
  history(options?: Pick<ChangeSelection, 'directory'>): Promise<Step[]>;
  /** The last command's changes, or all from the step `since` on; and those that await apply(). */
  changes(options?: ChangeSelection & { since?: string }): Promise<Change[]>;
  /** The same, as a patch. */
  diff(options?: ChangeSelection & { since?: string }): Promise<string>;
  /** Takes back the last command's changes, or goes back to just before the step `to`. */
  undo(
    options?: ChangeSelection & { to?: string },
  ): Promise<{ directory: string | null; from: Step | null; undone: string[]; left: Refusal[] }>;
  /** Writes the changes that are under review or held back. `force` overwrites the host's own. */
  apply(
    options?: ChangeSelection & { force?: boolean },
  ): Promise<{ applied: string[]; refused: Refusal[] }>;
  /** Drops such changes for good. */
  discard(options: ChangeSelection & { paths: string[] }): Promise<{ discarded: string[] }>;
}

/** As from `agentvm-kvm status --json`, which has more fields. */
export interface SandboxInfo {
  name: string;
  state: string;
  kept: boolean;
  labels: Record<string, string>;
  workspace: string | null;
  image: string;
  [field: string]: unknown;
}

export type SandboxEvent =
  | { event: 'state'; state: string; reason?: string }
  | ({ event: 'denial' } & Denial)
  /** Such as why the git guard has refused a change. */
  | { event: 'notice'; topic: string; text: string }
  | { event: 'job'; id: number; command: string; exit: { time: number; status: number } | null }
  | { event: 'ended'; reason: string };

export type FirewallAction = 'allow' | 'deny';

export interface FirewallRule {
  id?: string;
  /** 'in' matches a forward's client by its address, and the host's port. */
  direction: 'in' | 'out';
  protocol: 'tcp' | 'udp';
  /** A name, `*.name`, an IPv4 address, a CIDR range or, by default, `*`. */
  remote?: string;
  /** 443, '8000-9000' or '*'. */
  port: number | string;
  action: FirewallAction;
}

export interface Firewall {
  /** For whatever no rule matches, in both directions. Default: 'allow'. */
  default?: FirewallAction;
  /** The first match wins. */
  rules?: FirewallRule[];
}

export interface PortForward {
  hostPort: number;
  guestPort: number;
  /** Default: the guest's own address, which also reaches a server on its loopback. */
  guestHost: string;
  /** Default: 'tcp'. */
  protocol: 'tcp' | 'udp';
  /** Default: '127.0.0.1'. With '0.0.0.0' the host's network reaches the guest. */
  bind: string;
}

export type PortForwardOptions = Pick<PortForward, 'hostPort' | 'guestPort'> & Partial<PortForward>;

/** What a program can do about a failure. */
export type ErrorKind =
  /** The host or the guest failed at something that was rightly asked. */
  | 'host-failure'
  /** An argument or an option is wrong. */
  | 'usage'
  /** There is no such sandbox, image, rule or file. */
  | 'not-found'
  /** The name or the forward is taken. */
  | 'exists'
  /** It would work if the VM were running, or stopped. */
  | 'wrong-state'
  /** It would lose work, or needs the user's approval. */
  | 'refused'
  /** The call's AbortSignal was aborted. */
  | 'aborted';

/** Whatever AgentVM throws, or rejects with. It is a type, and no class. */
export interface AgentVMError extends Error {
  kind: ErrorKind;
  /** Such as 'EADDRINUSE', on an error that comes from Node itself. */
  code?: string;
}

export class AgentVM {
  /** Throws on a bad or unknown option. Nothing runs before start(). */
  constructor(options?: AgentVMOptions);

  /**
   * Uses a sandbox that exists, with the mounts and rules that it has. One that is stopped, paused
   * or suspended is started. stop() then only ends this object's commands.
   */
  static connect(name: string, options?: Pick<AgentVMOptions, 'timeout'>): Promise<AgentVM>;
  /** All of this user's sandboxes. */
  static list(): Promise<SandboxInfo[]>;

  readonly files: Files;
  readonly workspace: Workspace;

  /** Whether commands can run. */
  readonly isReady: boolean;
  /** The running sandbox's name, for the command `agentvm-kvm`. */
  readonly name: string | undefined;

  /** When interactive: the terminal's output. The guest chooses every byte of it. */
  onStdout: ((data: Uint8Array) => void) | null;
  /** When interactive: agentvm-kvm's own complaints. A terminal has no second stream. */
  onStderr: ((data: Uint8Array) => void) | null;
  /** When interactive: the shell or the VM has ended by itself, and the VM is stopped. */
  onExit: ((error?: string) => void) | null;

  /** Boots the VM, which ends with stop() or with this process. */
  start(): Promise<void>;
  /** Ends the VM and its forwards. Commands that have not finished are rejected. */
  stop(): Promise<void>;

  /**
   * Runs a shell command once those before it have ended. The working directory and exported
   * variables carry over, except from a call with `cwd` or `env`. It resolves for any status.
   */
  exec(command: string, options: ExecOptions & { encoding: 'buffer' }): Promise<ExecResult<Buffer>>;
  exec(
    command: string,
    options?: ExecOptions & { encoding?: 'utf8' | 'utf-8' },
  ): Promise<ExecResult>;
  /**
   * Runs a shell command, or a program with its arguments, at once and beside any others. It shares
   * no directory or variable with exec, and trims nothing.
   */
  run(
    command: string | readonly string[],
    options: RunOptions & { encoding: 'buffer' },
  ): Promise<ExecResult<Buffer>>;
  run(
    command: string | readonly string[],
    options?: RunOptions & { encoding?: 'utf8' | 'utf-8' },
  ): Promise<ExecResult>;
  /** Starts a command as run does, and gives its streams. */
  spawn(command: string | readonly string[], options?: SpawnOptions): Promise<Command>;
  /** When interactive: types at the terminal. */
  writeToStdin(data: string | Uint8Array): Promise<void>;

  info(): Promise<SandboxInfo>;
  /** What the firewall has refused so far. */
  denials(): Promise<Denial[]>;
  /** First the present state, and then what happens, until the sandbox ends. */
  events(options?: { signal?: AbortSignal }): AsyncGenerator<SandboxEvent>;

  /** The network is up from the start, so this only tells its addresses. */
  setupNetwork(): Promise<{ ip: string; gateway: string }>;
  /** `false` ends every connection, and refuses new ones. */
  setNetworkEnabled(enabled: boolean): void;
  /** Replaces the rules, which hold when it returns. A bad rule throws, and changes nothing. */
  setFirewall(firewall: Firewall): void;
  clearFirewall(): void;

  /** Before start(), it checks that the port is free, and start() binds it. */
  addPortForward(forward: PortForwardOptions): Promise<PortForward>;
  /** Whether there was one. Its connections end. */
  removePortForward(hostPort: number): boolean;
  listPortForwards(): PortForward[];

  /** Writes the guest's root, without the mounts, to root.tar in persistentRootDir. */
  snapshotRoot(): Promise<ExecResult>;
}

export {};
