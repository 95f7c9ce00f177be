"""The yardstick: our model behind an ordinary FastAPI route, with one inference and two Redis calls a bid."""

import os
from pathlib import Path

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from redis.asyncio import Redis

from bidshade.shading.features import encode
from bidshade.shading.inference import load_model
from bidshade.shading.rows import Requests

VALUE_MICROS = 5_000_000
app, model = FastAPI(), load_model(Path(os.environ["MODEL"]).read_bytes())
redis = Redis.from_url(os.environ["REDIS_URL"], max_connections=1000)


class Request(BaseModel):
    id: str
    imp: list[dict]
    site: dict
    device: dict


@app.post("/bid")
async def bid(request: Request):
    (imp,) = request.imp
    features = encode([{"domain": request.site["domain"], "slot": imp["tagid"], **request.device["geo"]}])
    floor = np.array([int(imp["bidfloor"] * 1e6)])
    win = model.win(Requests(np.zeros(1, np.uint64), features, np.array([VALUE_MICROS]), floor))[0]
    price = int(model.ladder[np.argmax((VALUE_MICROS - model.ladder) * win[: len(model.ladder)])])
    await redis.incrby("plain:reserved", price)
    await redis.xadd("plain:bids", {"id": request.id, "features": features.tobytes(), "price": price}, maxlen=50_000)
    return {"id": request.id, "seatbid": [{"bid": [{"id": "1", "impid": imp["id"], "price": price / 1e6}]}]}
