# shellcheck shell=sh
# In the guest, as root, this comes before each step of a runner's installation.
set -e
cd /
HOME=$(mktemp -d) # nothing that is cached or first run here belongs in the image
trap 'rm -rf "$HOME"' EXIT
export HOME DEBIAN_FRONTEND=noninteractive PATH="/usr/local/bin:$PATH"
export npm_config_update_notifier=false npm_config_audit=false npm_config_fund=false
authorities=/usr/local/share/agentvm-npm-authorities.pem
supported_node=24 # with long-term support until April 2028

# Standard input has those that the host's npm trusts, if it has its own.
take_authorities() {
    mkdir -p "${authorities%/*}"
    cat >"$authorities"
    [ -s "$authorities" ] || return 0
    cat "$authorities" /etc/ssl/certs/ca-certificates.crt >"$HOME/bundle" 2>/dev/null || :
    export CURL_CA_BUNDLE="$HOME/bundle"
}

has_node() {
    has npm && node -e "process.exit(+(parseInt(process.versions.node) < $1))"
}

# The releases are for glibc.
find_node_release() {
    [ -e /lib64/ld-linux-x86-64.so.2 ] &&
        { has curl || install_from_distribution curl ca-certificates; } &&
        curl -fsS --connect-timeout 15 "$1/SHASUMS256.txt" | grep 'linux-x64\.tar\.gz$' >"$HOME/sum"
}

# Its headers are a third of it, and node-gyp fetches its own.
install_node_release() {
    read -r _ archive <"$HOME/sum"
    echo "Fetching $archive"
    curl -fsS -o "$HOME/$archive" "$1/$archive"
    (cd "$HOME" && sha256sum -c sum >/dev/null)
    rm -rf /usr/local/lib/node_modules/npm
    tar -xzf "$HOME/$archive" -C /usr/local --strip-components=1 --no-same-owner \
        "${archive%.tar.gz}/bin" "${archive%.tar.gz}/lib"
    hash -r
}

# provide_node MAJOR, which is the least that will do. install.c looks for the line of the fallback.
provide_node() {
    ! has_node "$1" || return 0
    release=https://nodejs.org/dist/latest-v$(($1 > supported_node ? $1 : supported_node)).x
    if find_node_release "$release"; then
        install_node_release "$release"
    else
        echo "Installing the distribution's Node"
        install_from_distribution nodejs npm
        has_node "$1" || { echo "Its Node is older than $1." && return 1; }
        echo "fallback $(node --version)"
    fi
}

# configure_npm REGISTRY, which is empty for npm's own.
configure_npm() {
    [ ! -s "$authorities" ] || npm config set --global "cafile=$authorities"
    [ -z "$1" ] || npm config set --global "registry=$1"
}

# use_registry REGISTRY LOGIN-KEY, for this step; either may be empty. npm looks for its global
# settings below --prefix, and so may miss those of configure_npm. The password is a placeholder,
# which the host's proxy replaces.
use_registry() {
    [ -z "$1" ] || export npm_config_registry="$1"
    [ -n "$2" ] || return 0
    echo "$2=$AGENTVM_NPM_PASSWORD" >"$HOME/.npmrc"
    cat "$SSL_CERT_FILE" "$authorities" >"$HOME/bundle"
    export npm_config_cafile="$HOME/bundle"
}

# Each of these takes npm's flags, then "--", then the packages.
install_packages() {
    echo "Installing from npm"
    npm install --global --prefix /usr/local --ignore-scripts=false --fetch-retries=1 "$@"
}

download_packages() {
    npm install --global --prefix "$HOME/unused" --ignore-scripts --fetch-retries=1 "$@"
}
