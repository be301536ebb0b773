# shellcheck shell=bash
# What the demo, the tests and the benchmarks share: packages, the build, and entering the sandbox.

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tools_dir=$source_dir/build/tools
sandbox_prefix=/run/sandbox/prefix # layout.PREFIX
sandbox_slurm=/run/sandbox/slurm   # layout.SLURM
python=/usr/bin/python3            # Debian's modules are installed for this one only.
export PYTHONDONTWRITEBYTECODE=1

helper_build_packages=(build-essential autoconf automake libtool pkg-config libcurl4-openssl-dev
    libssl-dev libexpat1-dev libjson-c-dev libyaml-dev libisal-dev libcsv-dev libarchive-dev
    zlib1g-dev libfuse3-dev)
service_packages=(munge slurmctld slurmd slurmdbd memcached)
azurite_version=3.35.0
sandbox_packages=("${service_packages[@]}" slurm-client slurm-wlm-mysql-plugin mariadb-server-core
    python3 python3-swift iproute2 nftables fuse3 mount util-linux openssl)

heading() {
    printf '\n== %s\n' "$*"
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "this needs root, or sudo"
        sudo "$@"
    fi
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        die "failed: $*"
    }
}

# Debian starts the services it installs, unless policy-rc.d says no. A site's own policy stands.
apt_install_without_starting() (
    policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap 'as_root rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
        as_root chmod 755 "$policy"
    fi
    quietly as_root apt-get update
    quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes \
        --no-install-recommends "$@"
)

install_missing() {
    local package missing=()
    command -v apt-get >/dev/null || die "this installs Debian packages, and there is no apt-get"
    for package in "$@"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    heading "Installing ${missing[*]}"
    apt_install_without_starting "${missing[@]}"
    command -v systemctl >/dev/null || return 0
    for package in "${missing[@]}"; do
        if [[ " ${service_packages[*]} nginx vsftpd " == *" $package "* ]]; then
            as_root systemctl --quiet disable "$package.service" || true # Nor at the next boot.
        fi
    done
}

# Installs what building and the sandbox need, and any packages named.
install_packages() {
    install_missing "${helper_build_packages[@]}" libslurm-dev "${sandbox_packages[@]}" "$@"
}

# install_tools PROGRAM=PACKAGE...: programs from conda-forge. Returns 1 if there is no micromamba.
install_tools() {
    local tool verb=create missing=()
    for tool; do
        [[ -x $tools_dir/bin/${tool%=*} ]] || missing+=("${tool#*=}")
    done
    ((${#missing[@]})) || return 0
    command -v micromamba >/dev/null || return 1

    heading "Installing ${missing[*]} from conda-forge"
    [[ -d $tools_dir/conda-meta ]] && verb=install
    quietly micromamba "$verb" --yes --prefix "$tools_dir" --override-channels \
        --channel conda-forge "${missing[@]}"
}

install_azurite() {
    local directory=$tools_dir/azurite-$azurite_version
    [[ -d $directory && -x $tools_dir/bin/azurite-blob && -x $tools_dir/bin/node ]] && return
    command -v npm >/dev/null || install_missing nodejs npm

    heading "Installing Azurite $azurite_version from npm"
    quietly npm install --prefix "$directory" --ignore-scripts --no-audit --no-fund \
        --no-update-notifier "azurite@$azurite_version"
    # With conda-meta, micromamba can still install here later.
    mkdir -p "$tools_dir/bin" "$tools_dir/conda-meta"
    ln -sfr "$directory/node_modules/.bin/azurite-blob" "$tools_dir/bin/azurite-blob"
    # The sandbox has a PATH of its own.
    ln -sf "$(command -v node)" "$tools_dir/bin/node"
}

# A small conda environment, which the tests pack. conda-pack must be able to read its packages.
install_environment() {
    local tools_dir=$tools_dir/environment
    CONDA_PKGS_DIRS=$tools_dir-packages install_tools conda-pack=conda-pack
}

# With no Python of its own, its modules land in this directory, for Debian's to import.
install_submitit() {
    [[ -d $tools_dir/submitit/submitit ]] ||
        quietly micromamba create --yes --prefix "$tools_dir/submitit" --override-channels \
            --channel conda-forge --no-deps submitit cloudpickle typing_extensions
}

install_test_servers() {
    install_tools minio=minio-server garage=garage rclone=rclone hf=huggingface_hub || {
        heading "No micromamba: MinIO, Garage, S3 over TLS, Azurite and three recipes go untested"
        return
    }
    install_azurite # The tests look into it with rclone.
    install_environment
    install_submitit
}

# build DIRECTORY CONFIGURE_OPTION...: builds there, and installs below it for in_sandbox.
build() {
    local directory=$1
    shift
    heading "Building in $directory"
    mkdir -p "$directory"
    if [[ ! -x $source_dir/configure || ! -e $source_dir/Makefile.in ]]; then
        # Locked, since other build directories share the source tree.
        quietly flock "$source_dir" autoreconf --install "$source_dir"
    fi
    if [[ ${STAGE_SLURM-} ]]; then # It is at its prefix only inside the sandbox.
        set -- "$@" --with-slurm="$sandbox_slurm" CPPFLAGS="-isystem $STAGE_SLURM/include" \
            LDFLAGS="-L$STAGE_SLURM/lib -Wl,-rpath-link,$STAGE_SLURM/lib/slurm"
    fi
    if [[ ! -e $directory/Makefile ]]; then
        quietly env -C "$directory" "$source_dir/configure" --prefix="$sandbox_prefix" "$@"
    fi
    quietly make -C "$directory" -j"$(nproc)"
    quietly make -C "$directory" install DESTDIR="$directory/install"
}

# The STAGE_* variables as arguments for env, since sudo drops them.
stage_settings() {
    local name
    for name in "${!STAGE_@}"; do
        printf '%s\n' "$name=${!name}"
    done
}

# in_sandbox DIRECTORY ARGUMENT...: runs Python as root in a new sandbox that holds that build.
in_sandbox() {
    local directory=$1 settings
    shift
    mapfile -t settings < <(stage_settings)
    as_root env PYTHONPATH="$source_dir/etc" PYTHONDONTWRITEBYTECODE=1 STAGE_TOOLS="$tools_dir" \
        "${settings[@]}" \
        "$python" -m sandbox --install "$directory/install$sandbox_prefix" "$python" "$@"
}
