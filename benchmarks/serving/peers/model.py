"""What a careful team would write round the model file: Demur's response fields, with no validation."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import onnxruntime

UNUSED = ("prediction_set", "belief_factors")


def _codes(column):
    if column["kind"] == "category":
        return {category: code for code, category in enumerate(column["categories"])}
    return None


class PeerModel:
    def __init__(self):
        path = Path(os.environ["MODEL"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        manifest = json.loads(self.session.get_modelmeta().custom_metadata_map["demur.manifest"])
        self.identity = {"name": path.stem, "version": hashlib.sha256(path.read_bytes()).hexdigest()[:12]}
        self.classes = manifest["classes"]
        self.views = [view["name"] for view in manifest["views"]]
        self.columns = {
            view["name"]: [(column["name"], _codes(column)) for column in view["columns"]]
            for view in manifest["views"]
        }
        self.sources = [source["name"] for source in manifest["sources"]]
        self.outputs = [output.name for output in self.session.get_outputs() if output.name not in UNUSED]

    def tensors(self, instances):
        tensors = {}
        for view, columns in self.columns.items():
            rows = [instance[view] for instance in instances]
            if isinstance(rows[0], dict):
                rows = [
                    [row[name] if codes is None else codes.get(row[name], -1) for name, codes in columns]
                    for row in rows
                ]
            tensors[view] = np.array(rows, np.float32)
        return tensors

    def run(self, tensors):
        present = np.ones((len(tensors[self.views[0]]), len(self.views)), np.bool_)
        return self.session.run(self.outputs, {**tensors, "views_present": present})

    def predictions(self, tensors):
        outputs = dict(zip(self.outputs, self.run(tensors), strict=True))
        outputs["source_label"] = outputs.pop("source_belief").argmax(2)
        columns = {name: output.tolist() for name, output in outputs.items()}
        return [self._prediction(columns, row) for row in range(len(columns["vacuity"]))]

    def body(self, predictions):
        return {"model": self.identity, "classes": self.classes, "predictions": predictions}

    def _prediction(self, columns, row):
        label, belief, plausibility = (
            columns[name][row] for name in ("label_index", "belief", "plausibility")
        )
        opinions = zip(
            self.sources,
            columns["source_label"][row],
            columns["source_vacuity"][row],
            columns["source_trust"][row],
            strict=True,
        )
        return {
            "label": self.classes[label] if label >= 0 else None,
            "abstain": columns["abstain"][row],
            "reasons": ["vacuity"] if columns["abstain_vacuity"][row] else [],
            "belief": belief,
            "plausibility": plausibility,
            "interval": [belief[label], plausibility[label]],
            "vacuity": columns["vacuity"][row],
            "conflict": columns["conflict"][row],
            "probability": columns["probability"][row],
            "prediction_set": None,
            "sources": {
                name: {"present": True, "label": self.classes[best], "vacuity": vacuity, "trust": trust}
                for name, best, vacuity, trust in opinions
            },
        }
