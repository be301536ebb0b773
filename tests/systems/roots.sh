# shellcheck shell=bash
# Minimal Debian systems below build/roots, and running commands in them.

# shellcheck source=etc/sandbox/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../etc/sandbox/setup.sh"

roots_dir=$source_dir/build/roots

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands it.
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . ||
        die "apt knows no Debian mirror: run apt-get update"
}

# new_root NAME SUITE: replaces the root of that name by one that holds only apt.
new_root() {
    local root=$roots_dir/$1 image=$roots_dir/$2.tar mirror
    if [[ ! -e $image ]]; then
        install_missing mmdebstrap debian-archive-keyring
        mirror=$(debian_mirror)
        heading "Making Debian $2 from $mirror"
        mkdir -p "$roots_dir"
        quietly as_root unshare --mount mmdebstrap --variant=apt --include=mount --format=tar \
            --dpkgopt=force-unsafe-io "$2" "$image.new" "$mirror"
        mv -f "$image.new" "$image"
    fi
    remove_root "$1"
    as_root mkdir "$root"
    as_root tar -xf "$image" -C "$root"
    as_root cp --dereference /etc/resolv.conf /etc/hosts "$root/etc"
}

remove_root() {
    as_root rm -rf --one-file-system "${roots_dir:?}/${1:?}"
}

# copy_source NAME DIRECTORY: the files that a clone would have, as they are in the working tree.
copy_source() {
    local directory=$roots_dir/$1$2
    as_root rm -rf "${directory:?}"/{docs,etc,helper,plugin,tests}
    as_root mkdir -p "$directory"
    git -C "$source_dir" ls-files -z | tar -c -C "$source_dir" --null --files-from=- |
        as_root tar -x --no-same-owner -C "$directory"
}

# in_root NAME COMMAND...: as root. Mounts and processes end with the command.
in_root() {
    local root=$roots_dir/$1 settings
    shift
    mapfile -t settings < <(stage_settings)
    # Not chroot: a process that enters a mount namespace, as job_container's do, would leave it.
    # shellcheck disable=SC2016
    as_root setpriv --pdeathsig=KILL unshare --mount --pid --fork --kill-child \
        env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 "${settings[@]}" \
        sh -ec 'mount --bind "$0" "$0" && cd "$0"
            mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev
            pivot_root . mnt && umount --lazy /mnt
            "$@"' "$root" "$@"
}

# install_in_root NAME PACKAGE...
install_in_root() {
    local name=$1
    shift
    in_root "$name" bash -ec "$(declare -f die as_root quietly apt_install_without_starting)"'
        apt_install_without_starting "$@"' bash "$@"
}
