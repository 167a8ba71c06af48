"""An MLServer runtime. It takes JSON tensors, and gives each row's answer as one JSON string."""

import numpy as np
import orjson
from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput

from benchmarks.serving.peers.model import PeerModel


class Runtime(MLModel):
    async def load(self):
        self.model = PeerModel()
        return True

    async def predict(self, payload):
        tensors = {
            each.name: np.array(each.data.root, np.float32).reshape(each.shape) for each in payload.inputs
        }
        bodies = [orjson.dumps(self.model.body([each])).decode() for each in self.model.predictions(tensors)]
        output = ResponseOutput(name="answer", shape=[len(bodies), 1], datatype="BYTES", data=bodies)
        return InferenceResponse(model_name=self.name, outputs=[output])
