"""Publishing and loading made-up arrays of the sizes that a million slots have.

The bidder is a process of its own, which fetches and swaps the arrays as a real one does. It runs no ONNX graph.
"""

import asyncio
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bidshade.store import changes, releases
from bidshade.store.chains import Stored
from bidshade.store.connection import Store
from bidshade.store.drafts import Draft
from bidshade.store.models import PRIOR, Model, ModelNote
from bidshade.store.releases import Header
from tests.deployment import Deployment

CELLS = 1 << 23
CURVES = 16_000
CHANGED_SHARES = (0.01, 0.01, 0.01, 0.01, 0.33, 0.01)
TICK_SECONDS = 0.001
RANDOM = np.random.default_rng(0)


def noise(rows, width):
    return RANDOM.standard_normal((rows, width), np.float32)


def half_empty(width):
    table = noise(CELLS, width)
    table[RANDOM.random(CELLS) < 0.5] = 0
    return table


def first_model():
    return {"keys": half_empty(1), "weights": half_empty(2), "ladders": noise(CURVES, 640)}


def first_state():
    curves = np.zeros((CURVES, 2500), np.float32)
    curves[:, :250] = noise(CURVES, 250)
    return {"weights": half_empty(6), "curves": curves, "recent": noise(100_000, 24)}


def change_rows(arrays, share):
    """Every number in use in those rows becomes a new random one."""
    for table in arrays.values():
        in_use = np.flatnonzero(table[:, 0])
        rows = RANDOM.choice(in_use, int(share * len(table)), replace=False)
        table[rows] *= noise(len(rows), table.shape[1])


def peak_megabytes():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


async def longest_stall(work):
    """Seconds that the work took, and the longest that it kept the event loop from a timer."""
    started = time.perf_counter()
    task = asyncio.create_task(work)
    longest = 0
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK_SECONDS)
        longest = max(longest, time.perf_counter() - before - TICK_SECONDS)
    await task
    return time.perf_counter() - started, longest


def bidder(url, rounds):
    import bidshade.api.app  # noqa: F401  # For the memory that a bidding process starts with.

    sys.setswitchinterval(0.0002)
    store, held = Store(url, timeout_seconds=1.5), PRIOR

    async def swap():
        nonlocal held
        held = (await releases.read(store, held)).model

    with asyncio.Runner() as runner:
        _, idle_stall = runner.run(longest_stall(asyncio.sleep(2)))
        rounds.send(f"an idle bidder: {peak_megabytes():.0f} MB, longest stall {1000 * idle_stall:.1f} ms")
        while rounds.recv():
            seconds, stall = runner.run(longest_stall(swap()))
            rounds.send(f"loaded in {seconds:.2f} s, longest stall {1000 * stall:.1f} ms, {peak_megabytes():.0f} MB")
        runner.run(store.close())


async def publish(store, model, state, last_model, last_state):
    """As a worker does. Returns what the next round compares with."""
    number = last_model.version + 1
    draft = await Draft.open(store)
    note = ModelNote(version=number, created=0, source="trained", report={})
    added = await draft.add_model(Model(note, model), last_model)
    chain = await draft.write(state, last_state)
    header = Header(round=number, model_version=number, trained_version=number, newest_version=number)
    assert await draft.publish(header, plan=b"", clicks=b"", state=chain)
    last_state.arrays.clear()
    return added, Stored(chain, changes.copy(state))


async def play(redis, rounds):
    store = Store(redis.url)
    model, state = first_model(), first_state()
    for name, arrays in (("model", model), ("state", state)):
        print(f"{name}: {sum(table.nbytes for table in arrays.values()) / 2**20:.0f} MB")
    last_model, last_state = PRIOR, Stored(chain=(), arrays={})
    with redis.client() as client:
        for share in (None, *CHANGED_SHARES):
            if share:
                model = changes.copy(model)
                change_rows(model, share)
                change_rows(state, share)
            received, started = client.info()["total_net_input_bytes"], time.perf_counter()
            last_model, last_state = await publish(store, model, state, last_model, last_state)
            seconds, written = time.perf_counter() - started, client.info()["total_net_input_bytes"] - received
            rounds.send(True)
            what = f"{share:.0%} of the rows" if share else "a first round"
            print(f"{what}: {written / 2**20:.1f} MB written in {seconds:.2f} s; {rounds.recv()}", flush=True)
        print(f"Redis: {client.info()['used_memory'] / 2**20:.0f} MB; the publisher: {peak_megabytes():.0f} MB at most")
    await store.close()


def main():
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as deployment:
        redis = deployment.redis()
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=bidder, args=(redis.url, theirs), daemon=True)
        process.start()
        print(ours.recv())
        asyncio.run(play(redis, ours))
        ours.send(False)
        process.join()


if __name__ == "__main__":
    main()
