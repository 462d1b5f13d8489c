#!/usr/bin/env bash
# Installs what the web_analytics tests run: R with ggplot2, Apache Beam, rclone, and a validator for pod specs.
# Beam pins its own pyarrow, so it gets an environment of its own in .servers/ (or $HEADRACE_TEST_SERVERS).
set -euo pipefail
source "$(dirname "$0")/apt.sh"

PACKAGES=(apache-beam==2.79.0 kubernetes-validate==1.37.0)

root=$(realpath -m "${HEADRACE_TEST_SERVERS:-$(dirname "$0")/../.servers}")
uv=$(dirname "$0")/../.venv/bin/uv
stamp=$root/installed/beam
mkdir -p "$root"/{bin,installed}

if [ "$(cat "$stamp" 2>/dev/null)" != "$root ${PACKAGES[*]}" ]; then
    echo "Installing ${PACKAGES[*]}"
    "$uv" venv --quiet --clear --python "${uv%uv}python" "$root/beam"
    "$uv" pip install --quiet --python "$root/beam" "${PACKAGES[@]}"
    printf '#!/bin/bash\nexec %q "$@"\n' "$root/beam/bin/python" >"$root/bin/beam-python"
    chmod +x "$root/bin/beam-python"
    ln -sf "$root/beam/bin/kubernetes-validate" "$root/bin/"
    echo "$root ${PACKAGES[*]}" >"$stamp"
fi

apt_install r-cran-ggplot2 rclone fonts-dejavu-core
ln -sf /usr/bin/Rscript /usr/bin/rclone "$root/bin/"
