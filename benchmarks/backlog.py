"""What a bid costs Redis and the worker."""

import os
import time

from benchmarks import traffic
from benchmarks.arrivals import WIN_SHARE, offer
from benchmarks.stage import Stage
from benchmarks.throughput import measure
from bidshade import config
from bidshade.campaigns.campaign import Configuration
from bidshade.cli.options import with_store
from bidshade.clock import Clock
from bidshade.notices.callbacks import health
from bidshade.store import fleet
from bidshade.worker.joiner import Joiner
from bidshade.worker.publisher import RoundPublisher

DEFAULT_ROUND_SECONDS = Configuration().round_seconds


def _redis_figures(redis):
    info = redis.info("everything")
    return {
        "commands from clients": sum(
            info.get(f"cmdstat_{name}", {"calls": 0})["calls"] for name in ("evalsha", "eval", "hmget")
        ),
        "commands, those in scripts included": info["total_commands_processed"],
        "bytes received": info["total_net_input_bytes"],
        "bytes of memory until joined": info["used_memory"],
        "µs of CPU": 1e6 * (info["used_cpu_user"] + info["used_cpu_sys"]),
    }


def _work(stage, service):
    """CPU seconds to join and archive all that waits, and then to train and plan."""
    settings = config.load(stage.config, Configuration)

    async def job(store):
        publisher = RoundPublisher(store, settings, Clock())
        joiner = Joiner(store, settings, stage.data_dir, Clock())
        await publisher.publish(settings.partitions)
        watermarks = fleet.read(await store.one(fleet.heartbeat(time.time(), settings.partitions)))
        kinds = await health.read(store, settings, time.time())
        started = time.process_time()
        for partition in range(settings.partitions):
            while await joiner.join(partition, watermarks, kinds) < int(watermarks.stored_through):
                pass
        joined = time.process_time()
        await publisher.publish(settings.partitions)
        return joined - started, time.process_time() - joined

    return with_store(service.redis.url, settings, job)


def worker():
    with Stage() as stage:
        service, usual = stage.bidshade(), traffic.bids()
        capacity = measure(service, usual).per_second
        time.sleep(6)
        service.worker.terminate()
        stage.config.write_text(stage.config.read_text().replace("round_seconds = 5\n", ""))
        with service.redis.client() as redis:
            before, archived = _redis_figures(redis), service.status()["archived"]
            bids = len(offer(service, usual, 0.7 * capacity, 40).bid_seconds)
            print(f"Redis, for each of {bids:,} bids, of which {WIN_SHARE:.0%} won:")
            for name, after in _redis_figures(redis).items():
                print(f"  {(after - before[name]) / bids:8.3f} {name}")
        time.sleep(5)
        os.sched_setaffinity(0, {0})
        joining, learning = _work(stage, service)
        rows = service.status()["archived"] - archived
        sustained = rows / joining * (1 - learning / DEFAULT_ROUND_SECONDS)
        print(f"worker: joins and archives {rows / joining:,.0f} bids/s; a round takes {learning:.1f} s")
        print(f"at default rounds: {sustained:,.0f} bids/s = {sustained / capacity:.1f} bidding cores")
