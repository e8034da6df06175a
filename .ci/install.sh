# Installs Debian packages, unless they are all there.
install_packages() {
    local sudo=()
    dpkg --status "$@" &>/dev/null && return
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq && "${sudo[@]}" apt-get install -y -qq "$@"
}
