from loopfuse.core.limits import LockedOut


def offer(auth, client, scope, right):
    """The refusal, or None if the credential was looked at. `right` may be a function that looks."""
    try:
        with auth.attempt(client, scope) as attempt:
            if right() if callable(right) else right:
                attempt.succeed()
    except LockedOut as locked:
        return locked.refusal
    return None
