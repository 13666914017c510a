name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CGO_ENABLED: "0"

jobs:
  ubuntu:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: sudo apt-get update && sudo apt-get install -y bubblewrap firejail tmux
      - name: Let bubblewrap use user namespaces, as the remedy says
        run: |
          sudo cp packaging/apparmor/cordon-bwrap /etc/apparmor.d/
          sudo apparmor_parser -r /etc/apparmor.d/cordon-bwrap
      - run: go vet ./... && GOOS=darwin GOARCH=arm64 go vet ./...
      - name: Conformance kit, which fails for a backend that cannot run
        run: |
          go build -o "$RUNNER_TEMP/cordon" ./cmd/cordon
          for backend in landlock bwrap bwrap+landlock; do "$RUNNER_TEMP/cordon" backend check "$backend"; done
      - run: go test ./...
        if: ${{ !cancelled() }}
      - name: The backends' tests as root, with no skips
        run: sudo env "PATH=$PATH" CGO_ENABLED=0 CORDON_TEST_NO_SKIP=1 GOFLAGS=-buildvcs=false go test ./plugin-bwrap/... ./tests/backends/...

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: brew install tmux
      - run: go vet ./...
      - name: Conformance kit
        run: |
          go build -o "$RUNNER_TEMP/cordon" ./cmd/cordon
          "$RUNNER_TEMP/cordon" backend check seatbelt
      - run: go test ./...
        if: ${{ !cancelled() }}
