"""mosec with orjson. BATCH is the largest batch; 1 turns batching off."""

import os
from itertools import islice

import mosec
import orjson

from benchmarks.serving.peers.model import PeerModel

BATCH, WORKERS = int(os.environ["BATCH"]), int(os.environ["WORKERS"])


class Worker(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.model = PeerModel()

    def deserialize(self, data):
        return orjson.loads(data)

    def serialize(self, data):
        return orjson.dumps(data)

    def forward(self, data):
        requests = data if BATCH > 1 else [data]
        tensors = self.model.tensors([instance for request in requests for instance in request["instances"]])
        predictions = iter(self.model.predictions(tensors))
        bodies = [self.model.body(list(islice(predictions, len(each["instances"])))) for each in requests]
        return bodies if BATCH > 1 else bodies[0]


if __name__ == "__main__":
    server = mosec.Server()
    # One millisecond is the shortest wait that it takes.
    server.append_worker(Worker, num=WORKERS, max_batch_size=BATCH, max_wait_time=1, route="/predict")
    server.run()
