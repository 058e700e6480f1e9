# Untested: see docs/serving.md.
services:
  softscore:
    build: .
    command: [serve, /model, --host, 0.0.0.0, --workers, "${WORKERS:-2}"]
    environment:
      SOFTSCORE_API_KEYS: ${SOFTSCORE_API_KEYS:?Set it to 24 or more random characters}
      SOFTSCORE_LOG: postgresql://softscore@database/softscore
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set a password for the database}
    volumes:
      - ${MODEL:-./model}:/model:ro
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: softscore
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set a password for the database}
    volumes:
      - decisions:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, softscore]
      interval: 3s
      retries: 20
    restart: unless-stopped

volumes:
  decisions:
