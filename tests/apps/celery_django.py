"""A Django project's settings and its Celery app, in one module."""

import json
import os

from celery import Celery

from tests.apps.stage import Stage

_given = json.loads(os.environ["CELERY_SHOP_SETTINGS"])

SECRET_KEY = "for tests"
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Stage.current().folder / "db"}
}
CELERY_BROKER_URL = _given["broker_url"]
CELERY_BROKER_TRANSPORT = _given["broker_transport"]
CELERY_RESULT_BACKEND = _given["result_backend"]

app = Celery("project")
app.config_from_object("django.conf:settings", namespace="CELERY")


@app.task(name="query")
def query():
    from django.db import connection

    was_connected = connection.connection is not None
    with connection.cursor() as cursor:
        (answer,) = cursor.execute("select 1").fetchone()
    has_on_commit = hasattr(query, "delay_on_commit")
    return {"was_connected": was_connected, "answer": answer, "has_on_commit": has_on_commit}
