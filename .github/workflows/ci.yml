name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # .ci/install-tools needs Debian and root.
    container:
      image: python:3.11-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/install-tools
      - run: make lint
        env:
          # torch without several gigabytes of CUDA.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      - run: make test

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      COMPOSE_FILE: docker-compose.yml:docker-compose.cpu.yml
    steps:
      - uses: actions/checkout@v5
      - run: docker build --target gpu .
      - run: docker compose up --detach --wait
      - name: Ask each part of the stack
        run: |
          ask() { curl --silent --show-error --fail --retry 20 --retry-delay 3 --retry-all-errors "$@"; }
          jq '{instances: [.[0].instance]}' demur/demo/examples.json > request.json
          ask localhost:8000/predict --json @request.json | jq -e '.predictions[0] | .prediction_id and (.abstain | not)'
          ask localhost:9093/-/ready
          ask localhost:3000/api/dashboards/uid/demur | jq -e '.dashboard.title == "Demur"'
          login='{"user": "admin", "password": "admin"}'
          test "$(curl --silent --output /dev/null --write-out '%{http_code}' localhost:3000/login --json "$login")" = 401
          test "$(curl --silent --output /dev/null --write-out '%{http_code}' localhost:8000/audit)" = 401
          key=$(docker compose logs demur | grep --only-matching --perl-regexp '#key=\K[\w-]+')
          ask localhost:8000/audit --oauth2-bearer "$key" | jq -e '.guarantees[0].serving'
          sleep 30
          ask localhost:9090/api/v1/query --data query=demur_model_info | jq -e '.data.result | length == 1'
      - if: failure()
        run: docker compose logs
