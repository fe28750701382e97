"""Nothing imports this as a worker starts."""

from tests.django.project.shop.models import Note
from tests.django.project.shop.tasks import task

Note.objects.all().query.get_compiler("default").connection.ensure_connection()


@task
def total(*numbers):
    return sum(numbers)


@task(backend="immediate")
def rerouted():
    return "rerouted"


class Monthly:
    @staticmethod
    @task
    def close():
        return "closed"


def _double(number):
    return 2 * number


double = task(_double)
