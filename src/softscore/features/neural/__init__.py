"""Neural network training with torch, and export to ONNX.

Scoring imports only `options` from this package, so it never imports torch.
"""

import os

# huggingface_hub reads this variable once, when it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
