"""ONNX Runtime behind FastAPI, which answers the same requests as Scull, and is as lean as can be.

Nothing is validated, and the route skips FastAPI's dependencies. uvicorn calls `application`, which
reads its settings as JSON from the variable PEER.
"""

import asyncio
import io
import json
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response
from PIL import Image
from tokenizers import Tokenizer

Answerer = Callable[[bytes], object]


def table(session: Any, _: dict[str, Any]) -> Answerer:
    stored = json.loads(session.get_modelmeta().custom_metadata_map["scull.preprocessing"])
    numbers, categories = [], []
    for column in stored["features"]:
        if column["type"] == "number":
            numbers.append((column["name"], column["values"][0]["origin"]))
        else:
            ids = {name: place + 1 for place, name in enumerate(column["vocabulary"])}
            categories.append((column["name"], column["field"], ids))
    classes = stored["labels"][0]["vocabulary"]
    keys = [f"probability_{name}" for name in classes]

    def answer(body: bytes) -> object:
        rows = orjson.loads(body)["instances"]
        values = [
            [math.nan if row[name] is None else row[name] - origin for name, origin in numbers]
            for row in rows
        ]
        inputs = {"numbers": np.array(values, np.float32)}
        for name, field, ids in categories:
            inputs[field] = np.array([ids.get(row[name], 0) for row in rows])
        predictions = [
            dict(zip(keys, one, strict=True), row=row, prediction=classes[one.index(max(one))])
            for row, one in enumerate(session.run(["probabilities"], inputs)[0].tolist())
        ]
        return {"predictions": predictions}

    return answer


def minilm(session: Any, settings: dict[str, Any]) -> Answerer:
    tokenizer = Tokenizer.from_file(settings["tokenizer"])
    tokenizer.padding = tokenizer.truncation = None
    encode = tokenizer.compile().encode

    def answer(body: bytes) -> object:
        ids = np.array([encode(orjson.loads(body)["input"]).ids], np.int64)
        flags = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = session.run(None, {"input_ids": ids, **flags})[0][0]
        if vector.ndim == 2:  # The published file leaves the pooling to its user.
            vector = vector.sum(0)
            vector /= np.linalg.norm(vector)
        data = [{"object": "embedding", "index": 0, "embedding": vector}]
        usage = {"prompt_tokens": ids.size, "total_tokens": ids.size}
        return {"object": "list", "data": data, "model": "minilm", "usage": usage}

    return answer


def cropped(side: int, shortest: int) -> tuple[float, float]:
    """What is left of a side if the shortest is scaled to 256 pixels, and the middle 224 are kept.

    Scaling only that part saves time.
    """
    scaled = 256 * side // shortest
    start = (scaled - 224) // 2
    return start * side / scaled, (start + 224) * side / scaled


def resnet(session: Any, _: dict[str, Any]) -> Answerer:
    classes = json.loads(session.get_modelmeta().custom_metadata_map["scull.class_names"])
    keys = [
        f"probability_{name}" + ".1" * (name in classes[:place])  # Two are called "crane".
        for place, name in enumerate(classes)
    ]
    mean = 255 * np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
    scale = 1 / (255 * np.array([0.229, 0.224, 0.225], np.float32)[:, None, None])

    def answer(body: bytes) -> object:
        photo = Image.open(io.BytesIO(body))
        (left, right), (top, bottom) = (cropped(side, min(photo.size)) for side in photo.size)
        middle = (left, top, right, bottom)
        pixels = np.asarray(photo.resize((224, 224), Image.Resampling.BICUBIC, middle))
        planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
        planes -= mean
        planes *= scale
        logits = session.run(None, {"pixel_values": planes[None]})[0][0]
        weights = np.exp(logits - logits.max())
        shares = zip(keys, (weights / weights.sum()).tolist(), strict=True)
        return {"predictions": [dict(shares, row=0, prediction=classes[logits.argmax()])]}

    return answer


def application() -> Any:
    settings = json.loads(os.environ["PEER"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings["threads"]
    session = onnxruntime.InferenceSession(settings["file"], options, ["CPUExecutionProvider"])
    makers = {"table": table, "minilm": minilm, "resnet": resnet}
    answer = makers[settings["model"]](session, settings)
    pool = ThreadPoolExecutor(settings["pool"]) if settings["pool"] else None

    async def route(request: Request) -> Response:
        body = await request.body()
        if pool:
            value = await asyncio.get_running_loop().run_in_executor(pool, answer, body)
        else:
            value = answer(body)
        text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(text, media_type="application/json")

    app = FastAPI(openapi_url=None)
    app.add_route(settings["path"], route, methods=["POST"])
    return app
