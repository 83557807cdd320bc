# shellcheck shell=sh
# In the guest, this comes before a runner's own lines each time that it starts.
set -e

# keep_state PATH: that directory of the home is the host's.
keep_state() {
    [ ! -L "$HOME/$1" ] || return 0
    mkdir -p "$HOME/$1"
    rmdir "$HOME/$1" 2>/dev/null || mv "$HOME/$1" "$HOME/$1.image"
    ln -s "/agent/$1" "$HOME/$1"
}

# share_login PATH: that file of the home is the one that all the user's sandboxes refresh.
share_login() {
    if [ -e /run/agent-login ]; then
        mkdir -p "$(dirname "$HOME/$1")"
        ln -sf /run/agent-login "$HOME/$1"
    elif [ -L "$HOME/$1" ]; then
        rm "$HOME/$1"
    fi
}
