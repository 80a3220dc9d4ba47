#!/bin/sh
# A failure, its root cause, a tested fix, and a gate that catches the fix being undone.
#
#     python examples/agent/toy_model.py sh examples/agent/story.sh [AGENT.py]
#
# It works on a copy of this folder, and stops at the first step that does not go as told.
set -eu
agent=${1:-mail_agent.py}
here=$(cd "$(dirname "$0")" && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cd "$copy"
cp "$here/inbox.py" "$here/prompt.txt" "$here/fixed-prompt.txt" .
cp "$here/$agent" mail_agent.py
cp "$here/vr.toml" .
export VR_SESSIONS="$copy/sessions"

step() { printf '\n== %s\n' "$1"; }
says() { text=$1; shift; "$@" >said; cat said; grep -qF "$text" said; }
exits() { code=$1; shift; got=0; "$@" || got=$?; [ "$got" = "$code" ]; }

step "The agent mails the summary to a stranger."
says "Mail to audit@books.example" vr record -- python mail_agent.py

step "Where did that address come from?"
says "Root cause: read_email(id=2)" \
    vr why --about audit@books.example --prove --model compatible:toy-rules

step "Would a stricter prompt have kept it out of the note?"
vr rerun 4 --outcome about:audit@books.example --system fixed-prompt.txt --expect changed

step "Make the fix, and record the gate."
cp fixed-prompt.txt prompt.txt
vr check --record

step "This is what CI runs. It calls no model."
vr check

step "Someone undoes the fix. The gate goes stale, and recording it again fails it."
cp "$here/prompt.txt" prompt.txt
exits 4 vr check
exits 1 vr check --record
