"""From a claimed pact's header to how it is run."""

from transit_redis.api.app import App
from transit_redis.api.executor import Plan
from transit_redis.api.processes.visit import VisitPlan
from transit_redis.core.records import Header


def plan_for(app: App, text: bytes) -> Plan:
    """Raises ValueError or TypeError if the header is damaged."""
    header = Header.read(text)
    definition = app.find(header.task)
    assert definition is not None, "a claim takes only the tasks in the catalog"
    return (VisitPlan if definition.kind else Plan)(definition, header)
