import pytest

from tests.matrix.recording import RecordingAccount
from tests.support.synapse import synapse

__all__ = ["synapse"]


@pytest.fixture(scope="session")
def person(synapse):
    return synapse.user("person")


@pytest.fixture
def bot(synapse):
    return synapse.user("bot")


@pytest.fixture
def room(person, bot):
    return person.create_room(bot)


@pytest.fixture
async def connect(tmp_path):
    """Connects a user through the real transport. Keyword arguments are config keys."""
    accounts = []

    async def connect(user, named_rooms=(), **keys):
        folder = tmp_path / user.id
        folder.mkdir(exist_ok=True)
        accounts.append(account := RecordingAccount(user.credentials | keys, folder, named_rooms))
        await account.start()
        return account

    yield connect
    for account in accounts:
        await account.close()
