"""The demo model and its inputs, which training/make_demo.py writes.

The digits are from "Optical Recognition of Handwritten Digits" (Alpaydin and Kaynak, UCI, CC BY 4.0).
"""

from pathlib import Path

_FOLDER = Path(__file__).parent

MODEL = _FOLDER / "demo.onnx"
EXAMPLES = _FOLDER / "examples.json"
TRAFFIC = _FOLDER / "traffic.json"
LABELS = _FOLDER / "labels.json"
"""The true digit of each instance in the traffic."""
