#!/usr/bin/env bash
# Installs what the Airflow tests need besides the servers: Chromium, and Compose to validate a deployment's file.
# Launchers go beside those of scripts/install_servers.sh, in .servers/bin (or $HEADRACE_TEST_SERVERS).
set -euo pipefail
source "$(dirname "$0")/apt.sh"

COMPOSE=docker-compose=5.5.1

root=$(realpath -m "${HEADRACE_TEST_SERVERS:-$(dirname "$0")/../.servers}")
mkdir -p "$root/bin"

# Ubuntu's Chromium is a snap, so there an installed Chrome is preferred.
browser() { command -v google-chrome || command -v chromium; }

browser >/dev/null || apt_install chromium fonts-dejavu-core
ln -sf "$(browser)" "$root/bin/chromium"

if [ ! -x "$root/bin/compose" ]; then
    echo "Installing $COMPOSE"
    "$(dirname "$0")/../.venv/bin/python" "$(dirname "$0")/conda_env.py" "$root/compose" linux-64 "$COMPOSE"
    emulator=$([ "$(uname -m)" = x86_64 ] || echo "qemu-x86_64 -L /usr/x86_64-linux-gnu -cpu max")
    program=$(find "$root/compose" -type f -name docker-compose -print -quit)
    printf '#!/bin/bash\nexec %s %q "$@"\n' "$emulator" "$program" >"$root/bin/compose"
    chmod +x "$root/bin/compose"
fi
