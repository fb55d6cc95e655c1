#!/usr/bin/env bash
# Usage: upgrade-postgres.sh copy|remove-old, in the new PostgreSQL image.
# The old cluster is at the root of the volume, and the new one at PGDATA, ROOT/MAJOR/docker.
set -euo pipefail

version_directory=$(dirname "$PGDATA")
volume_root=$(dirname "$version_directory")

exit_with_error() {
  echo "Error: $1" >&2
  exit 1
}

copy_database() {
  [ ! -e "$PGDATA/PG_VERSION" ] || exit_with_error "$PGDATA holds a database already."
  # PGDATA appears only once it is complete, so the image never starts on a partial copy.
  staging=$version_directory/staging
  rm -rf "$staging"
  initdb --pgdata="$staging" --username=kinfill --pwfile=<(echo "$PGPASSWORD") \
    --auth=scram-sha-256 --auth-local=trust >/dev/null
  echo "host all all all scram-sha-256" >>"$staging/pg_hba.conf"

  export PGHOST PGUSER=kinfill
  PGHOST=$(mktemp -d)
  trap 'pg_ctl stop --pgdata="$staging" --silent --mode=immediate' EXIT
  pg_ctl start --pgdata="$staging" --silent --options="-k $PGHOST -c listen_addresses= \
    -c log_min_messages=fatal"
  createdb kinfill
  pg_dump "$OLD_DATABASE_URL" |
    psql kinfill --no-psqlrc --quiet --output=/dev/null --set=ON_ERROR_STOP=1 --set=VERBOSITY=terse
  vacuumdb kinfill --analyze-only --quiet
  pg_ctl stop --pgdata="$staging" --silent --timeout=3600
  trap - EXIT

  mv --no-target-directory "$staging" "$PGDATA"
  echo "The database is copied. Run make up, check the service, then make remove-old-database:"
  echo "the old files hold patient data that no deletion reaches."
}

remove_old_database() {
  [ -s "$PGDATA/PG_VERSION" ] || exit_with_error "Nothing is copied yet: run make upgrade-database."
  find "$volume_root" -mindepth 1 -maxdepth 1 ! -path "$version_directory" -exec rm -r {} +
}

case "${1:-}" in
  copy) copy_database ;;
  remove-old) remove_old_database ;;
  *) exit_with_error "The argument must be copy or remove-old." ;;
esac
