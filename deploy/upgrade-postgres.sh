#!/usr/bin/env bash
# Copies the PostgreSQL 17 database at the root of the volume into $PGDATA, and leaves the original in place.
# `dump VOLUME` runs in the old image and `restore VOLUME` in the new one: see upgrade-postgres.yml.
set -euo pipefail
step=$1 volume=$2 dump_file=$2/upgrade.dump
PGHOST=$(mktemp -d)
export PGHOST PGUSER=$POSTGRES_USER PGPASSWORD=$POSTGRES_PASSWORD

start_server() {
  server_directory=$1
  pg_ctl --pgdata "$1" --silent --options "-c listen_addresses= -c log_min_messages=fatal -k $PGHOST" start
  trap stop_server EXIT
}
stop_server() {
  trap - EXIT
  pg_ctl --pgdata "$server_directory" --silent stop
}

if [ ! -s "$volume/PG_VERSION" ] || [ -s "$PGDATA/PG_VERSION" ]; then
  echo "There is nothing to upgrade."
elif [ "$step" = dump ]; then
  # A server in another container has another PID namespace, so PostgreSQL's own check would miss it.
  if [ -e "$volume/postmaster.pid" ]; then
    echo "PostgreSQL is running or did not shut down cleanly: start the old version if needed, then run \`docker compose stop\`." >&2
    exit 2
  fi
  start_server "$volume"
  pg_dump --format custom --file "$dump_file" "$POSTGRES_USER"
else
  # The directory gets its name last, so that the cluster never starts on a partial copy.
  rm -rf "$PGDATA.partial"
  initdb --pgdata "$PGDATA.partial" --username "$POSTGRES_USER" --pwfile <(echo "$POSTGRES_PASSWORD") --auth scram-sha-256 > /dev/null
  cp "$volume/pg_hba.conf" "$PGDATA.partial"
  start_server "$PGDATA.partial"
  pg_restore --create --exit-on-error --dbname postgres "$dump_file"
  vacuumdb --analyze-only --quiet "$POSTGRES_USER"
  stop_server
  mv --no-target-directory "$PGDATA.partial" "$PGDATA"
  rm "$dump_file"
  echo "The database is upgraded."
fi
