from tests.apps.fixtures import actors_app, serve, serve_actors, stage

__all__ = ["actors_app", "serve", "serve_actors", "stage"]
