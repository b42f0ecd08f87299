"""A usual FastAPI and ONNX Runtime script for a classifier: python -m benchmarks.plain_server MODEL PORT"""

import io
import json
import sys

import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from PIL import Image

session, app = onnxruntime.InferenceSession(sys.argv[1]), FastAPI()
labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
height, width = session.get_inputs()[0].shape[2:]
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def classify(content: bytes) -> list[dict]:
    image = Image.open(io.BytesIO(content)).convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
    pixels = (np.asarray(image, np.float32) / 255 - MEAN) / STD
    logits = session.run(None, {"images": pixels.transpose(2, 0, 1)[None]})[0][0]
    shares = np.exp(logits - logits.max())
    return [{"prediction": labels[logits.argmax()], "confidence": float(1 / shares.sum())}]


@app.post("/predict")
async def predict(request: Request) -> list[dict]:
    return await run_in_threadpool(classify, await request.body())


uvicorn.run(app, port=int(sys.argv[2]), log_level="error")
