# Runs a command under a heading that says how far into the script it starts.
step() {
    printf '\n== %s (at %d s)\n' "$*" "$SECONDS"
    "$@"
}
