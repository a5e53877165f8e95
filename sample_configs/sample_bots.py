"""The responders that the sample configs name. A responder's module may sit beside its config file."""

from loopfuse import Facts, Reply


def thank(facts: Facts) -> Reply:
    """Thank the sender by name. Two bots that do this never stop by themselves."""
    return Reply("Thank you!", mentions=(facts.sender,))


def hand_over(facts: Facts) -> Reply:
    """Pass every message to the other bot of local.json5."""
    return Reply("Over to you.", mentions=("bob" if facts.account == "ada" else "ada",))
