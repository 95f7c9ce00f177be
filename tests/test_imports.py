import subprocess
import sys

from bidshade.shading.stored import pack
from tests.learning import trained

BIDDING_PROCESS = """
import pathlib, sys
import bidshade.api.app, bidshade.bidder.process, bidshade.cli.main
from bidshade.shading.policy import Policy
from bidshade.shading.stored import unpack

model = unpack("the model", 1, pathlib.Path("model").read_bytes())
Policy.load(model, pathlib.Path("plan").read_bytes())
print(sorted({"numba", "onnx", "scipy", "bidshade.training"} & set(sys.modules)))
"""


def test_a_bidding_process_runs_a_trained_model_without_the_trainers_libraries(tmp_path):
    (tmp_path / "model").write_bytes(pack(1, trained().model))
    (tmp_path / "plan").write_bytes(trained().plan)
    result = subprocess.run([sys.executable, "-c", BIDDING_PROCESS], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr
