# Functions that the set-up scripts share, to install Debian's or Ubuntu's packages.

die() {
    echo "Error: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# require_apt PACKAGES...: stops, and names the packages, unless this user can install them.
require_apt() {
    command -v apt-get >/dev/null || die "$* must be installed, and the set-up can do that only on Debian and Ubuntu."
    [ "$(id -u)" = 0 ] || command -v sudo >/dev/null ||
        die "there is no sudo to install packages with. As root, run: apt-get install --no-install-recommends $*"
}

# apt_install PACKAGES...: installs those that are missing. If none is, it needs no root.
apt_install() {
    local missing=() package
    for package; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return

    require_apt "${missing[@]}"
    echo "Installing ${missing[*]}"
    as_root apt-get update -qq
    # --no-remove: stop rather than replace a MySQL that is already installed.
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}
