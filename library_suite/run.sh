#!/bin/sh
# Runs the suite with the interpreter $1, once for each set of requirements that $2 names. The other
# arguments go to pytest.
set -eu
python=$1 sets=$2
shift 2

for name in $sets; do
  environment=build/libraries/$name
  echo "Installing the $name libraries into $environment"
  "$python" -m venv "$environment"
  "$environment/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade \
    --requirement "library_suite/requirements/$name.txt" --editable . \
    pytest pytest-timeout pytest-xdist uvloop
  # rq-scheduler's `crontab` hides django-celery-beat's module of that name, which serves both here.
  "$environment/bin/python" -m pip uninstall --quiet --yes crontab 2>/dev/null
  case $name in
    airflow) tests="library_suite/test_airflow.py -n 0 -s" ;;
    newest) tests="library_suite --ignore library_suite/test_airflow.py" ;;
    # Transit's own tests of what depends on these libraries' versions run too.
    oldest) tests="library_suite --ignore library_suite/test_airflow.py tests/adapters/celery
      tests/adapters/rq tests/client/requests/test_transports.py
      tests/faults/topologies/test_credential_providers.py tests/faults/topologies/test_urls.py
      tests/faults/topologies/test_transports.py
      tests/interfaces/monitoring/test_sentry.py" ;;
  esac
  # shellcheck disable=SC2086
  "$environment/bin/python" -m pytest "$@" $tests
done
