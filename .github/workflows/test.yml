name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm

      - name: Install the system's packages (Linux)
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap socat tmux python3-venv git-crypt git-lfs xvfb
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the system's packages (macOS)
        if: runner.os == 'macOS'
        run: brew install tmux git-crypt git-lfs

      - run: npm ci --include=dev
      - name: Lint and types
        if: runner.os == 'Linux'
        run: npm run lint && npm run typecheck

      - name: Unit and integration tests
        if: runner.os != 'Windows'
        run: npm test -- unit integration
      - name: Windows tests
        if: runner.os == 'Windows'
        run: npm run test:windows

      - name: The extension's suite, in desktop VS Code
        if: ${{ !cancelled() }}
        env:
          SKEIN_VSCODE_VERSION: stable
        run: |
          npm run build
          ${{ runner.os == 'Linux' && 'xvfb-run -a' || '' }} npx mocha --exit test/frontends/vscode/browser/in-host.test.ts
