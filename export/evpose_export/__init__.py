"""From a checkpoint to a lowered, quantised and verified bundle."""

import evpose  # noqa: F401  (it turns ONNX Runtime's telemetry off, and so has to come first)
