from tests.deployment import campaign_toml
from tests.simulation.play import play
from tests.simulation.scenario import Event, Scenario

CAMPAIGNS = 1000


def note_leases(name):
    async def action(simulation):
        with simulation.redis.client() as client:
            simulation.books.notes[name] = client.info("commandstats")["cmdstat_hincrby"]["calls"]

    return action


def test_idle_campaigns_seldom_write_to_redis(tmp_path):
    config = "".join(campaign_toml(f"idle-{number}") for number in range(CAMPAIGNS))
    events = (Event(10, note_leases("before")), Event(70, note_leases("after")))
    books = play(Scenario(hours=0.02, config=config, auctions_a_second=0, events=events), 0, tmp_path)
    # Renewing a lease changes four totals. Every 6 seconds, that would be 40 for each campaign.
    assert 0 < books.notes["after"] - books.notes["before"] < 6 * CAMPAIGNS
