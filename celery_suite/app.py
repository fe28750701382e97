"""The app of Celery's session fixture, for a worker in another process."""

import json
import os
from pathlib import Path

from celery.contrib.testing.app import TestApp
from t.integration.tasks import ClassBasedAutoRetryTask

settings = json.loads((Path(os.environ["SUITE_FOLDER"]) / "settings.json").read_text())
app = TestApp(config=settings, enable_logging=True, set_as_current=True)
app.register_task(ClassBasedAutoRetryTask)
