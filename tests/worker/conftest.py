from tests.apps.fixtures import serve, stage

__all__ = ["serve", "stage"]
