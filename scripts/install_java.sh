#!/usr/bin/env bash
# Installs what Spark needs: Java, unless version 17 or later is there, and the `ps` that its launcher calls.
set -euo pipefail
source "$(dirname "$0")/apt.sh"

version=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p' || true)
[ "${version:-0}" -ge 17 ] || apt_install default-jre-headless
apt_install procps
