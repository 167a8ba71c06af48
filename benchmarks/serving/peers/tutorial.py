"""A FastAPI app as tutorials write it: a pydantic body, a plain function, one run a request."""

from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.serving.peers.model import PeerModel


class Request(BaseModel):
    instances: list[dict[str, list[float] | dict[str, float | str]]]


app = FastAPI()
model = PeerModel()


@app.post("/predict")
def predict(request: Request) -> dict:
    return model.body(model.predictions(model.tensors(request.instances)))
