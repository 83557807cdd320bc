# shellcheck shell=sh
# In the builder, as root, this comes before each step of a build.
set -e
has buildah || install_from_distribution buildah crun jq >&2
own=/var/lib/docker/buildah # not on the root's overlay, on which no other overlay can stand
export CONTAINERS_STORAGE_CONF=/run/storage.conf CONTAINERS_REGISTRIES_CONF=/run/registries.conf
mkdir -p "$own/imported"

cat >$CONTAINERS_STORAGE_CONF <<END
[storage]
driver = "overlay"
graphroot = "$own/storage"
runroot = "/run/buildah"
END

# As in Docker: a short name is Docker Hub's, and a registry on the loopback needs no TLS.
cat >$CONTAINERS_REGISTRIES_CONF <<END
unqualified-search-registries = ["docker.io"]
registry = [{location = "localhost", insecure = true}, {location = "127.0.0.1", insecure = true}]
END

mark_of() {
    echo "$own/imported/$(echo "$1" | sha256sum | cut -c-32)"
}

# imported NAME: prints the digest of the host's image that has this name here, if any does.
imported() {
    cat "$(mark_of "$1")" 2>/dev/null || :
}

# import_root NAME DIGEST CONFIG: standard input is a root, with its config in the file CONFIG.
import_root() {
    container=$(buildah from scratch)
    root=$(buildah mount "$container")
    tar -xpf - --xattrs --xattrs-include='*' --numeric-owner -C "$root"
    cat >/dev/null
    flags=$(jq -r '[(.Env // [] | .[] | "--env", .), "--user", .User // "",
        "--workingdir", .WorkingDir // "/", "--entrypoint", (.Entrypoint // [] | tojson),
        "--cmd", (.Cmd // [] | @sh)] | @sh' "$root/$3")
    rm "$root/$3"
    eval "buildah config $flags \"\$container\""
    buildah commit --quiet --rm --format docker "$container" "$1" >/dev/null
    echo "$2" >"$(mark_of "$1")"
}

# build FLAG...: Docker's format is the one that has SHELL. The steps share the builder's network,
# and so its firewall.
build() {
    buildah rm --all >/dev/null # what an interrupted build has left
    buildah --cgroup-manager cgroupfs build --layers --format docker --network host --pull=missing \
        --file /run/Dockerfile --ignorefile /run/dockerignore --iidfile /run/image "$@" /context
}

export_image() {
    buildah push --quiet "$(cat /run/image)" docker-archive:/dev/stdout
}
