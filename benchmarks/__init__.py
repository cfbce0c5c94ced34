"""tinyomni beside its peers. docs/performance.md has the figures and the method."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # faster-whisper loads ONNX Runtime, which would report to its maker
