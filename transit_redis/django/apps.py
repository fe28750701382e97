"""The Django application that gives a project `manage.py transit_worker` and the outbox table."""

from django.apps import AppConfig


class TransitConfig(AppConfig):
    name = "transit_redis.django"
    label = "transit_redis"
    verbose_name = "Transit"
