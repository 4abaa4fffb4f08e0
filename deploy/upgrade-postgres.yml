# Added to docker-compose.yml, this moves the volume `database` from PostgreSQL 17 to 19. docs/deployment.md has the steps.
x-upgrade: &upgrade
  user: postgres
  network_mode: none
  entrypoint: [bash, /upgrade-postgres.sh]
  environment:
    POSTGRES_USER: duologue
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run scripts/cluster-env}
    PGDATA: /volume/19/docker
  volumes: ["database:/volume", "./deploy/upgrade-postgres.sh:/upgrade-postgres.sh:ro"]

services:
  dump-postgres:
    <<: *upgrade
    image: postgres:17
    command: [dump, /volume]

  upgrade-postgres:
    <<: *upgrade
    image: postgres:19
    command: [restore, /volume]
    depends_on:
      dump-postgres: { condition: service_completed_successfully }
