import pytest

from bidshade.budget.witness import Trust, Witness
from bidshade.clock import Clock


@pytest.fixture
def open_witness(deployment):
    """A bidding process's memory, on the host of this name. It trusts Redis."""

    def start(host="data"):
        witness = Witness(deployment.folder / host, Clock())
        deployment.callback(witness.journal.close)
        witness.folder.begin("USD")
        witness.trust = Trust.TRUSTED
        return witness

    return start


@pytest.fixture
def witness(open_witness):
    return open_witness()
