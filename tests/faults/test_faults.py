import sys

import pytest

from tests.faults.faults import Faults
from tests.faults.harness import Run


@pytest.mark.skipif(sys.platform != "linux", reason="the full disk is made with prlimit")
def test_money_and_labels_survive_every_fault(deployment):
    # The outage kills Redis, a bidder and a host, so their own faults are left to the long run.
    faults = (Faults.stall_redis, Faults.outage, Faults.full_disk, Faults.corrupt_model)
    checks = Run(deployment, auctions=3000, seed=1, faults=faults).play()
    broken = [f"{check.promise}: {check.figures}" for check in checks if not check.holds]
    assert not broken, "\n".join(broken)
