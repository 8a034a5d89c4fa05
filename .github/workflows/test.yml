name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: ${{ github.workflow_ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: Lint, types and tests
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read # for the checkout
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Fetch micromamba, which brings the linters and other Pythons
        run: |
          "$CONDA/bin/conda" create --quiet --yes --prefix "$RUNNER_TEMP/conda" \
            --override-channels --channel conda-forge micromamba
      # The tests start a Docker engine of their own, which takes root on Debian and a volume for its data.
      - name: Run .ci/run
        run: |
          docker run --rm --init --privileged --cgroupns=host --volume /var/tmp \
            --volume "$RUNNER_TEMP/conda:/opt/conda:ro" --volume "$PWD:/imagegen" --workdir /imagegen \
            python:3.11-bookworm bash -c '
              ln -s /opt/conda/bin/micromamba /usr/local/bin/ &&
              git config --global safe.directory /imagegen &&
              bash .ci/run'
