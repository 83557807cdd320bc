"""One class for each kind of failure that libagentvm reports."""


class AgentVMError(Exception):
    """`kind` is as in `agentvm-kvm --json`, and `errno` is the one behind the failure, or 0."""

    kind = "host-failure"

    def __init__(self, message: str, errno: int = 0):
        super().__init__(message)
        self.errno = errno


class HostError(AgentVMError):
    """The host or the guest failed at something that was rightly asked."""


class UsageError(AgentVMError, ValueError):
    """An argument or an option is wrong."""

    kind = "usage"


class NotFoundError(AgentVMError):
    """There is no such sandbox, snapshot, image, rule or file."""

    kind = "not-found"


class ExistsError(AgentVMError):
    """The name is taken."""

    kind = "exists"


class WrongStateError(AgentVMError):
    """It would work if the sandbox were running, or stopped."""

    kind = "wrong-state"


class RefusedError(AgentVMError):
    """It would lose work, or needs the user's own word."""

    kind = "refused"


# In the order of enum agentvm_error_kind.
BY_KIND = [HostError, UsageError, NotFoundError, ExistsError, WrongStateError, RefusedError]
