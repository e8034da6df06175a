# What the scripts that check the `rayon-core` package share. They run from the repository's root.

repository=$PWD
# Outside the checkout, so that Cargo takes the fetched crates for projects of their own.
scratch=${RAYON_SCRATCH:-${TMPDIR:-/tmp}/asyncrt-rayon}
mkdir -p "$scratch"
export CARGO_TARGET_DIR=$scratch/target CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
unset ASYNCRT_SEED ASYNCRT_THREADS ASYNCRT_TRACE

# Unpacks a published crate into $scratch/<name>-<version>, unless it is there, and goes there.
enter_crate() {
    local name=$1 version=$2
    cd "$scratch"
    if [[ ! -d $name-$version ]]; then
        cargo info --quiet "$name@$version" >/dev/null
        local archives=("${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/"$name-$version.crate")
        tar -xzf "${archives[0]}"
        # One toolchain builds them all.
        rm -f "$name-$version/rust-toolchain.toml"
        cp "$name-$version/Cargo.toml" "$name-$version/Cargo.toml.published"
    fi
    cd "$name-$version"
}

# Puts the crate in this directory on the core of `rayon` or of `asyncrt`. A second argument names a
# feature of ours to turn on.
use_core() {
    cp Cargo.toml.published Cargo.toml
    # This replaces a patched core that an earlier run left.
    cargo update --quiet --workspace
    # Cargo ignores or refuses the patch if the lock file holds an older core, or a crate too old for
    # asyncrt. Both cores get the same versions of those. The rest stays as the authors locked it,
    # since their tests may depend on that.
    local crate
    for crate in rayon-core lock_api parking_lot_core; do
        ! grep -qx "name = \"$crate\"" Cargo.lock || cargo update --quiet "$crate"
    done
    if [[ $1 == asyncrt ]]; then
        printf '\n[patch.crates-io]\nrayon-core = { path = "%s" }\n' \
            "$repository/asyncrt/rayon-core" >>Cargo.toml
        (($# < 2)) || printf '[dependencies.rayon-core]\nversion = "1.13"\nfeatures = ["%s"]\n' "$2" >>Cargo.toml
        cargo update --quiet --workspace
    fi
    [[ $(locked_core) == "$1" ]] || { echo "$PWD is not on the core of $1" >&2; return 1; }
}

locked_core() {
    grep -qx 'name = "asyncrt"' Cargo.lock && echo asyncrt || echo rayon
}
