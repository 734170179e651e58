"""Recording from a control loop, which cannot wait for a disk or a model."""

from robotmem.recorder.calls import Recorder

__all__ = ["Recorder"]
