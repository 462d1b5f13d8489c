#!/usr/bin/env bash
# Installs the servers that the tests start. Debian or Ubuntu, on x86_64 or aarch64.
# Everything but apt's packages goes into .servers/ (or $HEADRACE_TEST_SERVERS), where bin/ holds one
# launcher a server and data/ the initialised folders that the tests copy.
set -euo pipefail
source "$(dirname "$0")/apt.sh"

MYSQL=mysql-server=8.4.2
MONGODB=mongodb=8.0.23
MINIO=minio-server=2025.01.20.14.49.07
PYTHON=python=3.13.13
BIGQUERY=(local-bigquery==0.3.2 sqlglot==30.41.0 duckdb==1.5.5 duckdb-extension-{ducklake,icu,spatial}==1.5.5)

root=$(realpath -m "${HEADRACE_TEST_SERVERS:-$(dirname "$0")/../.servers}")
arch=$(uname -m)

# once NAME FUNCTION ARGS...: calls the function, unless it has already succeeded with these arguments.
once() {
    local stamp=$root/installed/$1
    shift
    [ "$(cat "$stamp" 2>/dev/null)" = "$root $*" ] && return
    echo "Installing ${stamp##*/}"
    rm -f "$stamp"
    "$@"
    echo "$root $*" >"$stamp"
}

# launcher NAME COMMAND...: writes bin/NAME, so that the tests need not know what is emulated.
launcher() {
    local file=$root/bin/$1
    shift
    printf '#!/bin/bash\nexec %s"$@"\n' "$(printf '%q ' "$@")" >"$file.new"
    chmod +x "$file.new"
    mv "$file.new" "$file"
}

postgres_folder() {
    local found=(/usr/lib/postgresql/*/bin/initdb)
    [ -x "${found[-1]}" ] && dirname "${found[-1]}"
}

# The distribution's release pins these. MariaDB's "core" and Redis's "tools" hold the servers without services.
apt_packages() {
    local wanted=(mariadb-server-core mariadb-client-core redis-tools ca-certificates curl jq)
    [ "$arch" = aarch64 ] && wanted+=(qemu-user libc6-amd64-cross)
    apt_install "${wanted[@]}"
    postgres_folder >/dev/null || install_postgres
}

# PostgreSQL's package would create a cluster and start it, now and at every boot.
install_postgres() (
    no_cluster=/etc/postgresql-common/createcluster.d/headrace.conf
    require_apt postgresql
    as_root mkdir -p "${no_cluster%/*}"
    echo 'create_main_cluster = false' | as_root tee "$no_cluster" >/dev/null
    trap 'as_root rm "$no_cluster"' EXIT
    apt_install postgresql
)

# conda_env NAME PLATFORM PACKAGES...
conda_env() {
    "$(dirname "$0")/../.venv/bin/python" "$(dirname "$0")/conda_env.py" "$root/$1" "${@:2}"
}

# conda_server NAME PROGRAM PACKAGE. Not every mirror has aarch64 builds of these, so there x86_64 is emulated.
conda_server() {
    local emulator=()
    [ "$arch" = aarch64 ] && emulator=(qemu-x86_64 -L /usr/x86_64-linux-gnu -cpu max)
    # MinIO's Go runtime crashes on the 48-bit addresses that QEMU 10 gives it. With no stack limit, Linux maps lower.
    [ "$arch $1" = "aarch64 minio" ] && emulator=(prlimit --stack=unlimited "${emulator[@]}")
    conda_env "$1" linux-64 "$3"
    launcher "$1" "${emulator[@]}" "$root/$1/bin/$2"
}

bigquery() {
    local prefix=$root/bigquery
    conda_env bigquery "linux-${arch/x86_/}" "$1" pip
    "$prefix/bin/python" -I -m pip install --quiet --root-user-action=ignore "${@:2}"
    # DuckDB looks for extensions under HOME, and would try to download any that it did not find.
    mkdir "$prefix/home"
    HOME=$prefix/home "$prefix/bin/python" -I -c '
import sys, duckdb
for path in sys.argv[1:]:
    duckdb.install_extension(path)
' "$prefix"/lib/python3.13/site-packages/duckdb_extension_*/extensions/*/*.duckdb_extension
    launcher bigquery env "HOME=$prefix/home" "$prefix/bin/python" -I "$prefix/bin/local-bigquery"
}

# data_folder NAME VERSION COMMAND... A new VERSION makes `once` initialise the folder again.
data_folder() {
    local folder=$root/data/$1
    rm -rf "$folder"
    "${@:3}" --datadir="$folder" >"$folder.log" 2>&1 || die "could not initialise $1: $(tail "$folder.log")"
    chmod -R a+rX "$folder" # The tests may run as another user.
}

[ "$(uname -s)" = Linux ] && command -v apt-get >/dev/null || die "only Debian and Ubuntu are supported."
[ "$arch" = x86_64 ] || [ "$arch" = aarch64 ] || die "only x86_64 and aarch64 are supported, not $arch."

mkdir -p "$root"/{bin,data,installed}
exec 9>"$root/lock"
flock 9

apt_packages
ln -sf "$(postgres_folder)/postgres" "$root/bin/postgres"
ln -sf /usr/sbin/mariadbd "$root/bin/mariadb"
# One binary is the server and its checking tools, and goes by the name that it is called with.
ln -sf /usr/bin/redis-check-rdb "$root/bin/redis-server"

once mysql conda_server mysql mysqld "$MYSQL"
once mongodb conda_server mongodb mongod "$MONGODB"
once minio conda_server minio minio "$MINIO"

# Small redo logs keep these folders quick to copy. MySQL's is slow to make, so it runs beside the rest.
once mysql-data data_folder mysql "$MYSQL" "$root/bin/mysql" --no-defaults --initialize-insecure \
    --innodb-redo-log-capacity=8M --innodb-doublewrite=OFF --innodb-use-native-aio=OFF --skip-log-bin &
mysql_data=$!
once mariadb-data data_folder mariadb "$(/usr/sbin/mariadbd --version)" mariadb-install-db --no-defaults \
    --skip-test-db --skip-name-resolve --innodb-log-file-size=8M
once bigquery bigquery "$PYTHON" "${BIGQUERY[@]}"
wait $mysql_data
