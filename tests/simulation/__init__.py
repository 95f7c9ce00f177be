"""The whole service against a simulated exchange, from one seed, in simulated time.

    books = play(Scenario(hours=2, notices=Notices(win_delay=fixed(300))), seed=0, folder=tmp_path)
    assert books.owed() <= budget

The pipeline, the notices, the ledger (on a real Redis), the join and the learner are the service's own. Only HTTP
and the clock are left out. `python -m tests.simulation.day` plays a whole day.
"""
