"""The tasks and process classes that an app has, by name."""

from collections.abc import Mapping
from typing import Any

from transit_redis.api.definitions import naming
from transit_redis.api.definitions.definition import Definition
from transit_redis.api.definitions.redefinition import Origin
from transit_redis.api.definitions.resolvers import Resolvers
from transit_redis.api.processes.process_class import MakeRef, ProcessClass
from transit_redis.core import failure_payloads
from transit_redis.core.errors import Invalid
from transit_redis.core.failure_payloads import Failure
from transit_redis.core.functions.callables import Interface
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.process_records import Requirement
from transit_redis.core.values.sizes import short_repr


class Catalog:
    """Finds the code for a stored job or process, and the signature that decodes its values."""

    def __init__(self, make_ref: MakeRef) -> None:
        self.make_ref = make_ref
        self.definitions: dict[str, Definition] = {}
        self.process_classes: dict[str, ProcessClass] = {}
        self.resolvers = Resolvers()
        self._origins: dict[str, Origin] = {}
        self._process_origins: dict[str, Origin] = {}
        self._script_names = naming.ScriptNames()
        self._by_python_class: dict[type, ProcessClass] = {}

    def add_task(self, definition: Definition, function: Any, *, has_default_name: bool) -> None:
        """Registers a task, or raises `Invalid` if another callable has its name."""
        _take_name(self._origins, definition.name, function, "tasks")
        self.definitions[definition.name] = definition
        if has_default_name:
            self._script_names.add(definition.name, function)

    def add_process_class(self, cls: type, options: Mapping[str, Any]) -> None:
        """Registers a process class, or raises `Invalid` if it is unfit or its name is taken."""
        process_class = ProcessClass(cls, options, self.make_ref)
        _take_name(self._process_origins, process_class.name, cls, "processes")
        if earlier := self.process_classes.get(process_class.name):
            del self.definitions[earlier.definition.name]
        self.process_classes[process_class.name] = self._by_python_class[cls] = process_class
        self.definitions[process_class.definition.name] = process_class.definition

    def task_names(self) -> list[str]:
        """The names of the app's tasks, without those that stand for its process classes."""
        return list(self._origins)

    def find(self, task: str) -> Definition | None:
        """Returns the code for a queue entry's task name, or None if this app lacks it.

        For a process, the name is a `Requirement`. For a job, the resolvers are asked if need be.
        """
        if requirement := Requirement.read(task):
            process_class = self.process_classes.get(requirement.kind)
            return (
                process_class.definition
                if process_class and process_class.meets(requirement)
                else None
            )
        self.resolvers.ask(task, lambda: self._implemented(task))
        return self._implemented(task)

    def _definition(self, task: str) -> Definition | None:
        if definition := self.definitions.get(task):
            return definition
        imported_name = self._script_names.task_for(task)
        return self.definitions.get(imported_name) if imported_name else None

    def _implemented(self, task: str) -> Definition | None:
        definition = self._definition(task)
        return definition if definition and definition.function else None

    def signature_of(self, task: str) -> Signature:
        """Returns a task's signature, or one that takes any arguments if the name is unknown."""
        definition = self._definition(task)
        return definition.signature if definition else self.new_signature(task)

    def new_signature(
        self, task: str, function: Any = None, interface: Interface | None = None
    ) -> Signature:
        return Signature(
            task, function, refs=self.make_ref, interface=interface, read_failure=self._read_failure
        )

    def _read_failure(self, payload: bytes) -> Failure:
        return failure_payloads.read(
            payload, lambda task: (self.signature_of(task), self.new_signature(task))
        )

    def class_of(self, cls: type) -> ProcessClass:
        if not isinstance(cls, type) or cls not in self._by_python_class:
            raise Invalid(
                f"{short_repr(cls)} is not a process of this app. Decorate it with @app.process."
            )
        return self._by_python_class[cls]

    def class_of_state(self, state: object) -> ProcessClass:
        if isinstance(state, type):
            raise Invalid(f"spawn takes a first state, as in {state.__name__}(), not the class.")
        return self.class_of(type(state))

    def classes_with(self, method: object) -> list[ProcessClass]:
        """The process classes that have this function as a method."""
        return [
            process_class
            for process_class in self.process_classes.values()
            if any(own.is_given_by(method) for own in process_class.methods.values())
        ]


def _take_name(origins: dict[str, Origin], name: str, definition: object, plural: str) -> None:
    """Refuses a second definition for a name, unless it is the first one defined again."""
    origin = Origin(definition)
    if name in origins and (clash := origin.clash_with(origins[name])):
        raise Invalid(
            f"Two {plural} are named {name}: {clash}. Give each its own name=, or use "
            "functools.wraps in a decorator that hides their names."
        )
    origins[name] = origin
