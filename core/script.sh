# shellcheck shell=sh
# In the guest, as root, this comes before each script of ours.

has() {
    command -v "$1" >/dev/null
}

install_from_distribution() {
    if has apt-get; then
        set -- -qq -y --no-install-recommends -o Dpkg::Use-Pty=0 "$@"
        (
            export DEBIAN_FRONTEND=noninteractive
            apt-get install "$@" || { apt-get -qq update && apt-get install "$@"; }
        )
        apt-get clean
    elif has apk; then
        apk add --no-cache "$@"
    else
        echo "The image has neither apt nor apk with which to install $*." >&2
        return 1
    fi
}
