"""`python -m bidshade.training.warm_up` compiles the trainer, so that its first round need not wait for that."""

import numpy as np

from bidshade.config import Learning
from bidshade.shading.rows import Rows
from bidshade.training.export import export
from bidshade.training.trainer import Trainer
from bidshade.training.win_rate import Family

_ROWS = 1000
"""Enough for the table of weights to grow."""


def warm_up() -> None:
    numbers = np.arange(1, _ROWS + 1)
    rows = Rows(
        ids=numbers.astype(np.uint64),
        features=(numbers[:, None] << 20).astype(np.uint32),
        value=np.full(_ROWS, 2 * _ROWS),
        floor=np.zeros(_ROWS, np.int64),
        price=numbers,
        low=np.zeros(_ROWS, np.int64),
        high=numbers,
        weight=np.ones(_ROWS, np.float32),
    )
    trainer = Trainer(Family.of(Learning()), step=1)
    trainer.learn(rows)
    export(trainer)


if __name__ == "__main__":
    warm_up()
