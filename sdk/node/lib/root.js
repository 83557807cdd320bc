// A persistent root is a kept sandbox, named for its directory. Its disk stays in agentvm-kvm's own
// state: that directory may be in a project, where a clone or another guest could plant a link.
'use strict';

const crypto = require('node:crypto');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { errorOf, withKind } = require('./errors');

const MARKER = 'sandbox';
const SPECIAL = /[*?[\\,;{} #"']/g; // to --hide, which takes globs and lists

/** @param {string} text */
function digest(text) {
  return crypto.createHash('sha256').update(text).digest('hex').slice(0, 16);
}

/**
 * A mount that is not there is the caller's mistake, as it is for the program.
 * @param {string} mount
 */
function resolveMount(mount) {
  try {
    return fs.realpathSync(mount);
  } catch (error) {
    throw withKind(error, 'usage');
  }
}

/** As base/paths.c finds it. */
function stateDirectory() {
  const { AGENTVM_HOME, XDG_STATE_HOME = '' } = process.env;
  if (AGENTVM_HOME) return path.resolve(AGENTVM_HOME, 'state');
  const usual = path.join(os.homedir(), '.local/state');
  return path.join(path.isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : usual, 'agentvm-kvm');
}

/** @param {string | undefined} workspace */
function defaultDirectory(workspace) {
  if (!workspace)
    throw errorOf('usage', 'persistentRoot needs persistentRootDir, or a /workspace mount');
  return path.join(stateDirectory(), 'roots', digest(resolveMount(workspace)));
}

/**
 * `inner` as a relative path, if it is at or below `outer`.
 * @param {string} outer
 * @param {string} inner
 */
function below(outer, inner) {
  const relative = path.relative(outer, inner);
  return relative.split(path.sep)[0] === '..' ? undefined : relative;
}

/**
 * The options that hide `directory` in each mount that holds it.
 * @param {string} directory
 * @param {string[]} hostPaths
 */
function hidingOptions(directory, hostPaths) {
  return hostPaths.flatMap((given) => {
    const mount = resolveMount(given);
    if (below(directory, mount) !== undefined) {
      throw errorOf(
        'usage',
        `${given} cannot be mounted: persistentRootDir is hidden from the guest`,
      );
    }
    const pattern = below(mount, directory)?.replace(SPECIAL, '\\$&');
    // With a backslash in it, the mount's own path would not be recognised.
    return pattern ? [`--hide=${path.join(mount.replace(SPECIAL, '?'), pattern)}`] : [];
  });
}

/**
 * @param {import('./program').Program} program
 * @param {ReturnType<typeof import('./options').resolveOptions>} options
 */
function prepareRoot(program, { persistentRootDir, workspace, mounts }) {
  const wanted = persistentRootDir ?? defaultDirectory(workspace);
  fs.mkdirSync(wanted, { recursive: true, mode: 0o700 });
  const directory = fs.realpathSync(wanted);
  const name = `node-${digest(directory)}`;
  const options = [
    `--name=${name}`,
    ...hidingOptions(
      directory,
      mounts.map(({ host }) => host),
    ),
  ];
  const marker = path.join(directory, MARKER);

  if (!fs.lstatSync(marker, { throwIfNoEntry: false })) {
    fs.writeFileSync(marker, `${name}\n`, { flag: 'wx' });
    program.outputSync(['destroy', '--force', name]); // removing the directory asks for a new root
  }
  return { directory, options };
}

module.exports = { prepareRoot };
