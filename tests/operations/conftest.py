from tests.apps.fixtures import actors_app, serve, serve_actors, stage
from tests.jobs.conftest import call, clock

__all__ = ["actors_app", "call", "clock", "serve", "serve_actors", "stage"]
