"""What Redis's errors and the scripts' refusals mean to a caller."""

import redis
from redis import exceptions

from transit_redis.core import errors
from transit_redis.store.settings import Settings

_PASSING = ("BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "UNBLOCKED")
_PASSING_CLASSES = (exceptions.ReadOnlyError, exceptions.TryAgainError, exceptions.ClusterDownError)


def reason(reply: object) -> str | None:
    """The reason, if `reply` is a script's own refusal."""
    if isinstance(reply, redis.ResponseError):
        words = str(reply).removeprefix("ERR ").split()
        if words[:1] == ["TRANSIT"]:
            return words[1]
    return None


def is_missing_script(error: redis.ResponseError) -> bool:
    return isinstance(error, exceptions.NoScriptError)


def is_passing(error: redis.ResponseError) -> bool:
    """Whether the server did nothing, for a cause that may soon go away."""
    return isinstance(error, _PASSING_CLASSES) or str(error).startswith(_PASSING)


def is_permanent(error: Exception) -> bool:
    """Whether a failure to connect would only happen again."""
    if isinstance(error, redis.ResponseError):
        return not is_passing(error)
    return isinstance(error, exceptions.AuthenticationError | exceptions.InvalidResponse)


def _own_refusal(why: str, detail: str, settings: Settings) -> errors.TransitError:
    if why == "format":
        return errors.Incompatible(
            f"The realm {settings.realm!r} is stored in format {detail}, which is newer than this "
            "release of Transit can read. Upgrade transit-redis."
        )
    if why == "reinstalled":
        return errors.HistoryLost(
            f"The realm {settings.realm!r} has lost its data since this request was made, so Redis "
            "cannot tell whether it was carried out. Make a new request if it is safe to repeat."
        )
    if why == "horizon":
        return errors.PastHorizon(
            "This request is past its retry horizon, so Redis cannot tell whether it was carried "
            "out. Make a new one if it is safe to repeat, or raise App(retry_horizon=...)."
        )
    if detail == "key":
        return errors.Conflict(
            "This idempotency key was used in the last 24 hours with other arguments. "
            "Use a new key for a new request."
        )
    return errors.Conflict(
        "Redis has seen this request's identity with other contents. "
        "Send the bytes exactly as they were prepared."
    )


def translate(error: Exception, settings: Settings) -> errors.TransitError:
    server = f"Redis at {settings.address}"
    if why := reason(error):
        return _own_refusal(why, str(error).split()[-1], settings)
    if isinstance(error, exceptions.AuthenticationError):
        problem = "refused the password" if "password" in settings.connection_options() else None
        return errors.Denied(
            f"{server} {problem or 'requires a password'}. Check the user name and password in "
            "the URL: redis://user:password@host:port/db."
        )
    if isinstance(error, exceptions.NoPermissionError) or "ACL failure" in str(error):
        return errors.Denied(f"{server} does not allow its user to do this: {error}")
    if isinstance(error, exceptions.OutOfMemoryError):
        return errors.Full(
            f"{server} is out of memory. Let the workers drain it, or raise its maxmemory."
        )
    if isinstance(error, exceptions.InvalidResponse):
        return errors.Unavailable(
            f"What answers at {settings.address} is not Redis. Check the URL's scheme and port."
        )
    return errors.TransitError(f"{server} answered with an error: {error}")
