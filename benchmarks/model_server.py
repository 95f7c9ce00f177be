"""bidshade's whole bid beside MLServer serving only the model, with and without its adaptive batching."""

import json
import random
import subprocess
import sys
from pathlib import Path

import httpx
import onnx

from benchmarks import traffic
from benchmarks.stage import SERVER_CORE, Stage, wrk
from benchmarks.throughput import live_model, measure, take_turns
from bidshade.shading.request_features import WIDTH
from tests.deployment import Process, free_port, wait_for

ENVIRONMENT = Path(__file__).parents[1] / ".tools-mlserver"
RUNTIME = """
import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Runtime(MLModel):
    async def load(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.settings.parameters.uri, options)
        return True

    async def predict(self, request):
        (win,) = self.session.run(["win"], {each.name: NumpyCodec.decode_input(each) for each in request.inputs})
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("win", win)])
"""


def start(stage, model):
    if not (ENVIRONMENT / "bin/mlserver").exists():
        subprocess.check_call([sys.executable, "-m", "venv", ENVIRONMENT])
        subprocess.check_call([ENVIRONMENT / "bin/pip", "install", "-q", "mlserver", "onnxruntime"])
    folder, port = stage.folder / "mlserver", free_port()
    for name, batching in {"single": {}, "batched": {"max_batch_size": 32, "max_batch_time": 0.002}}.items():
        (folder / name).mkdir(parents=True)
        (folder / name / "runtime.py").write_text(RUNTIME)
        settings = {"name": name, "implementation": "runtime.Runtime", "parameters": {"uri": str(model)}, **batching}
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    (folder / "settings.json").write_text(
        json.dumps({"host": "127.0.0.1", "debug": False, "parallel_workers": 0, **ports})
    )
    stage.enter_context(Process([*SERVER_CORE, ENVIRONMENT / "bin/mlserver", "start", folder], folder / "log"))
    url = f"http://127.0.0.1:{port}"
    wait_for(lambda: httpx.get(f"{url}/v2/models/batched/ready", trust_env=False).is_success, 60)
    return url


def inferences(model, name):
    rng, bodies = random.Random(0), []
    inputs = onnx.load(model).graph.input
    for _ in range(2000):
        tensors = []
        for each in inputs:
            kind = onnx.TensorProto.DataType.Name(each.type.tensor_type.elem_type).replace("FLOAT", "FP32")
            shape = [1, WIDTH] if each.name == "features" else [1] * len(each.type.tensor_type.shape.dim)
            data = [rng.getrandbits(28) for _ in range(WIDTH)] if each.name == "features" else [1]
            tensors.append({"name": each.name, "datatype": kind, "shape": shape, "data": data})
        bodies.append(traffic.post(f"/v2/models/{name}/infer", json.dumps({"inputs": tensors}).encode()))
    return bodies


def mlserver():
    with Stage() as stage:
        service, usual = stage.bidshade(), traffic.bids()
        model = live_model(stage, service)
        url, single, batched = start(stage, model), inferences(model, "single"), inferences(model, "batched")
        take_turns(
            {
                "MLServer, batching, inferences/s": lambda: wrk(url, batched).per_second,
                "MLServer, no batching, inferences/s": lambda: wrk(url, single).per_second,
                "bidshade, bids/s": lambda: measure(service, usual).per_second,
            }
        )
