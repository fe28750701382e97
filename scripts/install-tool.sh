#!/bin/sh
# Installs $1, which is server, client, postgres, git, curl, node, openssl, luacheck, chromium or
# compiler, unless it is there. Put .tools/bin on PATH first.
set -eu
tool=$1
tools=$PWD/.tools

has() {
  command -v "$1" >/dev/null
}

# The tests take redis-server if there is one, so that is the one to judge.
has_server() {
  program=$(command -v redis-server || command -v valkey-server) || return 1
  major=$("$program" --version | sed -n 's/.* v=\([0-9]*\).*/\1/p')
  [ "${major:-0}" -ge 7 ]
}

has_client() { has redis-cli || has valkey-cli; }
has_node() { has node && has npm; }
has_postgres() { has postgres; }
has_git() { has git; }
has_curl() { has curl; }
has_openssl() { has openssl; }
has_luacheck() { has luacheck; }

# pip builds uWSGI from source, which takes a C compiler and the headers of the virtualenv's Python.
has_compiler() {
  include=$(python_says 'sysconfig.get_path("include")')
  echo '#include <Python.h>' | cc -I "$include" -E - >/dev/null 2>&1
}

python_says() {
  "${PYTHON:-python3}" -c "import sysconfig; print($1)"
}

# Chrome will do for the dashboard's tests.
has_chromium() {
  has chromium && return
  for program in google-chrome "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    has "$program" && wrap "$(command -v "$program")" chromium && return
  done
  return 1
}

expose() {
  mkdir -p "$tools/bin" && ln -sf "$1" "$tools/bin/$2"
}

# For a program that looks for its files beside the name that it was started by.
wrap() {
  mkdir -p "$tools/bin" && printf '#!/bin/sh\nexec "%s" "$@"\n' "$1" >"$tools/bin/$2" &&
    chmod +x "$tools/bin/$2"
}

from_apt() {
  has apt-get || return 1
  sudo=
  if [ "$(id -u)" != 0 ]; then
    has sudo || return 1
    sudo=sudo
  fi
  echo "Installing $* with apt-get"
  # One unreachable source fails the update, and may not be the one that is needed.
  $sudo apt-get -qq update || true
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >/dev/null
}

from_brew() {
  has brew && echo "Installing $1 with brew" && brew install "$1"
}

from_conda() {
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  echo "Installing $1 from conda-forge into .tools"
  "$conda" create --quiet --yes --prefix "$tools/$1" --override-channels --channel conda-forge "$1" &&
    expose "$tools/$1/bin/$2" "$2"
}

# Debian keeps PostgreSQL's server off PATH.
debian_postgres() {
  for program in /usr/lib/postgresql/*/bin/postgres; do
    [ -x "$program" ] && echo "$program" && return
  done
  return 1
}

# Debian's redis-server package adds only a system service and this same link.
server_from_apt() { from_apt redis-tools && expose /usr/bin/redis-check-rdb redis-server; }
server_from_brew() { from_brew redis; }
server_from_conda() { from_conda redis-server redis-server; }
client_from_apt() { from_apt redis-tools; }
client_from_brew() { from_brew redis; }
client_from_conda() { from_conda redis-server redis-cli; }
node_from_apt() { from_apt nodejs npm; }
node_from_brew() { from_brew node; }
node_from_conda() { from_conda nodejs node && expose "$tools/nodejs/bin/npm" npm; }
# The package would also make a database and start a service for it, unless told not to.
postgres_from_apt() {
  if ! debian_postgres >/dev/null; then
    from_apt postgresql-common || return 1
    $sudo mkdir -p /etc/postgresql-common/createcluster.d &&
      echo 'create_main_cluster = false' |
      $sudo tee /etc/postgresql-common/createcluster.d/transit-tests.conf >/dev/null
    from_apt postgresql
    $sudo rm -f /etc/postgresql-common/createcluster.d/transit-tests.conf
  fi
  program=$(debian_postgres) && expose "$program" postgres
}
postgres_from_brew() {
  from_brew postgresql@17 && expose "$(brew --prefix postgresql@17)/bin/postgres" postgres
}
postgres_from_conda() { from_conda postgresql postgres; }
git_from_apt() { from_apt git; }
git_from_brew() { from_brew git; }
git_from_conda() { from_conda git git; }
curl_from_apt() { from_apt curl; }
curl_from_brew() { from_brew curl; }
curl_from_conda() { from_conda curl curl; }
openssl_from_apt() { from_apt openssl; }
openssl_from_brew() { from_brew openssl; }
openssl_from_conda() { from_conda openssl openssl; }
compiler_from_apt() {
  from_apt gcc libc6-dev || return 1
  has_compiler || from_apt "python$(python_says 'sysconfig.get_python_version()')-dev"
}
compiler_from_brew() { false; } # Homebrew itself needs Apple's compiler.
compiler_from_conda() { false; }
luacheck_from_apt() { from_apt lua-check; }
luacheck_from_brew() { from_brew luacheck; }
luacheck_from_conda() { false; } # conda-forge does not have it.
chromium_from_apt() { from_apt chromium; }
chromium_from_brew() { from_brew google-chrome; }
chromium_from_conda() { false; }

"has_$tool" && exit 0
for source in apt brew conda; do
  if "${tool}_from_$source"; then
    hash -r
    "has_$tool" && exit 0
  fi
done

[ "$tool" = compiler ] && tool="a C compiler and Python's headers"
[ "$tool" = client ] && tool=redis-cli
[ "$tool" = server ] && tool="Redis 7.0+ or Valkey 8+"
echo "Could not install $tool with a package manager. Put it on PATH, and try again." >&2
exit 1
