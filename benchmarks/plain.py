"""The yardstick: our model behind an ordinary FastAPI route, with one inference and two Redis calls a bid."""

import os
from pathlib import Path

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from redis.asyncio import Redis

from bidshade.shading.features import encode
from bidshade.shading.inference import model_of_file
from bidshade.shading.rows import Requests
from bidshade.shading.trial import load_model

VALUE_MICROS = 5_000_000
app = FastAPI()
model = load_model(model_of_file(Path(os.environ["MODEL"]).read_bytes()))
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
    value = np.array([VALUE_MICROS])
    curves = model.curves(Requests(ids=np.zeros(1, np.uint64), features=features, value=value, floor=floor))
    ladder, win = curves.ladder.ravel(), curves.win[0]
    price = int(ladder[np.argmax((VALUE_MICROS - ladder) * win)])
    await redis.incrby("plain:reserved", price)
    await redis.xadd("plain:bids", {"id": request.id, "features": features.tobytes(), "price": price}, maxlen=50_000)
    return {"id": request.id, "seatbid": [{"bid": [{"id": "1", "impid": imp["id"], "price": price / 1e6}]}]}
