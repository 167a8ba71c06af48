"""What a Demur model is: its manifest, its predictions, and how its file is run and written."""

import os

# ONNX Runtime reads this once, when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
