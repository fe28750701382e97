#!/bin/sh
# Makes .venv with the interpreter $1, unless a working one is there.
set -eu
python=$1

fail() {
  echo "$*" >&2
  exit 1
}

if .venv/bin/python -m pip --version >/dev/null 2>&1; then
  exit 0
fi

advice="Install one, and name it if need be: make demo PYTHON=python3.11"
command -v "$python" >/dev/null ||
  fail "Transit needs Python 3.11 or later, and there is no $python on PATH. $advice"
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
  fail "Transit needs Python 3.11 or later, and $python is $("$python" -V 2>&1). $advice"
"$python" -c 'import ensurepip, venv' 2>/dev/null ||
  fail "$python cannot make a virtualenv. On Debian and Ubuntu: apt-get install python3-venv"

echo "Making the virtualenv .venv"
"$python" -m venv --clear .venv
