# Added to docker-compose.yml, this lets workers on other machines in. Their traffic is not encrypted, so
# DUOLOGUE_PRIVATE_ADDRESS must be this machine's address on a private network or VPN.
services:
  postgres:
    ports: ["${DUOLOGUE_PRIVATE_ADDRESS:?the private address of this machine}:5432:5432"]
  redis:
    ports: ["${DUOLOGUE_PRIVATE_ADDRESS:?the private address of this machine}:6379:6379"]
  storage:
    ports: ["${DUOLOGUE_PRIVATE_ADDRESS:?the private address of this machine}:8333:8333"]
