#!/bin/sh
# A gate with no suite: ask, then require one source to matter and another not to.
# With VR_MODEL set to a real model, this spends money on every run; `vr check` does not.
set -eu

VR_SESSIONS=$(mktemp -d)
export VR_SESSIONS
trap 'rm -rf "$VR_SESSIONS"' EXIT

decision=$(vr ask trip "Should I hike Mission Peak?" --offline --json |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["decision"])')
if [ "$decision" != GO ]; then
    echo "Expected GO, and got $decision." >&2
    exit 1
fi

# Each exits with 1 on the other verdict, and with 3 on neither.
vr rerun --without weather --expect changed
vr rerun --without crowd --expect held
