#!/usr/bin/env bash
# Installs missing system packages, then the pinned Python packages and RVP's programs into .venv/.
set -euo pipefail
cd "$(dirname "$0")/.."

# gcc and the headers build the sandbox's runner and fastecdsa.
# iproute2, nftables and util-linux make the tests' network namespaces and their faults.
# slirp4netns and nftables give tasks the internet. e2fsprogs makes their disks.
packages=(bubblewrap git libseccomp2 gcc libc6-dev libgmp-dev iproute2 nftables util-linux slirp4netns e2fsprogs
    binutils python3 python3-dev python3-venv)
# The tests play an owner at a desktop, check a service's unit, use the console, and unpack the specimens.
[ "${1:-}" != --for-tests ] || packages+=(xvfb xdotool xauth dbus-daemon systemd chromium xz-utils)
# The engines' tests run Open MPI, Spark and the examples' tools, and build llama.cpp. More packages may follow the flag.
[ "${1:-}" != --for-engines ] || packages+=(openmpi-bin default-jre-headless procps cmake g++ make
    postgresql-client povray ffmpeg "${@:2}")

if command -v apt-get >/dev/null; then
    missing=()
    for package in "${packages[@]}"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    if [ ${#missing[@]} -gt 0 ]; then
        sudo=()
        [ "$(id -u)" = 0 ] || sudo=(sudo)
        echo "Installing system packages${sudo:+ with sudo}: ${missing[*]}" >&2
        "${sudo[@]}" apt-get update -qq
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
    fi
else
    echo "This system has no apt-get. Make sure that it has its own versions of: ${packages[*]}" >&2
fi

# An editable install has no bytecode. Under PYTHONDONTWRITEBYTECODE, each program would compile itself at each start.
finish() {
    .venv/bin/python -m compileall -q protocol sandbox node tracker client simulations
    exit 0
}

stamp=$(cat requirements.txt pyproject.toml sandbox/*.py sandbox/runner/* | sha256sum)
[ "$(cat .venv/stamp 2>/dev/null)" = "$stamp $PWD" ] && [ -x sandbox/rvp_sandbox/rvp-runner ] && finish

python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'; then
    echo "RVP needs Python 3.11, 3.12 or 3.13, and $python is $("$python" -V). Name another: make PYTHON=python3.12" >&2
    exit 2
fi
echo "Installing Python packages into .venv/" >&2
[ -x .venv/bin/python ] || "$python" -m venv .venv
[ -x .venv/bin/uv ] || .venv/bin/python -m pip install --quiet "$(grep '^uv==' requirements.txt)"
.venv/bin/uv pip install --quiet --python .venv/bin/python --compile-bytecode \
    --requirements requirements.txt --reinstall-package rvp-network --editable .
echo "$stamp $PWD" >.venv/stamp
finish
