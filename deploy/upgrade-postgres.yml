# Added to docker-compose.yml by `make upgrade-database`. See docs/deployment.md.
services:
  old-postgres:
    image: postgres:15-bookworm
    user: postgres
    # Not the image's entry point, which would create a database in an empty volume.
    entrypoint: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kinfill]
      interval: 2s
      start_period: 5m

  upgrade-postgres:
    image: postgres:18-trixie
    user: postgres
    shm_size: 256mb
    entrypoint: [bash, /upgrade-postgres.sh]
    environment:
      OLD_DATABASE_URL: postgresql://kinfill@old-postgres/kinfill
      PGPASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes:
      - database:/var/lib/postgresql
      - ./deploy/upgrade-postgres.sh:/upgrade-postgres.sh:ro,z
    depends_on:
      old-postgres:
        condition: service_healthy
