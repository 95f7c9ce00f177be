"""The check of a user's own ONNX model against docs/model-contract.md."""

from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from onnx import TensorProto, load_model_from_string

from bidshade.errors import InputError
from bidshade.shading.features import MAX_FEATURES
from bidshade.shading.inference import OnnxModel, model_of_file
from bidshade.shading.trial import trial_requests, try_model

MAX_MODEL_BYTES = 256 << 20


def _has_external_data(message: Message) -> bool:
    """Whether any tensor, however deeply nested, keeps its content in another file."""
    if isinstance(message, TensorProto):
        return message.data_location == TensorProto.EXTERNAL
    for field, content in message.ListFields():
        if field.message_type is None:
            continue
        children = [content] if isinstance(content, Message) else content
        if any(_has_external_data(child) for child in children):
            return True
    return False


def check_model(data: bytes) -> None:
    """Raise InputError, naming how the model breaks the contract."""
    if len(data) > MAX_MODEL_BYTES:
        raise InputError(f"the model's size is {len(data) / 2**20:.1f} MB, and the limit is {MAX_MODEL_BYTES >> 20}")
    try:
        proto = load_model_from_string(data)
    except DecodeError:
        raise InputError("the model is not an ONNX file") from None
    if _has_external_data(proto):
        raise InputError("the model refers to external data; save it as one file")
    if not data:
        raise InputError("the model is not an ONNX file: it is empty")
    model = OnnxModel(model_of_file(data))
    for count, width in ((1, 1), (7, 15), (512, MAX_FEATURES)):
        try_model(model, trial_requests(count, width))
