# shellcheck shell=sh
# In the guest, as root: serves one connection on the standard streams, to the public key $1.
set -e

# find_program NAME: OpenSSH's, wherever the distribution has it.
find_program() {
    for place in /usr/sbin /usr/bin /usr/lib/openssh /usr/lib/ssh /usr/libexec/openssh /usr/libexec; do
        [ ! -x "$place/$1" ] || { echo "$place/$1" && return; }
    done
    return 1
}

if ! find_program sshd >/dev/null; then
    echo "Installing the ssh server in the sandbox" >&2
    install_from_distribution openssh-server openssh-sftp-server </dev/null >/dev/null
fi
mkdir -p /run/sshd /run/agentvm
own=$(mktemp -d /run/agentvm/ssh.XXXXXX)
trap 'rm -rf "$own"' EXIT
chmod 755 "$own"
echo "$1" >"$own/authorized"
ssh-keygen -q -t ed25519 -N '' -f "$own/key" </dev/null >&2

# sshd makes an environment of its own. A session is to have the variables and the directory that
# any other command has.
{
    (
        export AGENTVM_DIRECTORY="$PWD"
        unset HOME USER LOGNAME SHELL TERM PWD OLDPWD SHLVL
        export -p
    )
    cat <<'END'
cd "$AGENTVM_DIRECTORY" 2>/dev/null
command=$SSH_ORIGINAL_COMMAND
unset AGENTVM_DIRECTORY SSH_ORIGINAL_COMMAND
[ -z "$command" ] || exec "$SHELL" -c "$command"
exec "$SHELL" -l
END
} >"$own/session"

{
    echo "HostKey $own/key"
    echo "AuthorizedKeysFile $own/authorized"
    echo "ForceCommand /bin/sh $own/session"
    echo "AuthenticationMethods publickey"
    echo "PermitRootLogin yes"
    echo "StrictModes no"
    echo "LogLevel FATAL"
    # Without PAM, it refuses an account that has no password.
    [ ! -e /etc/pam.d/sshd ] || echo "UsePAM yes"
    ! sftp=$(find_program sftp-server) || echo "Subsystem sftp $sftp"
} >"$own/config"
"$(find_program sshd)" -i -e -f "$own/config"
