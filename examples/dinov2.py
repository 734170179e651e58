"""DINOv2 (Oquab et al., 2023) as a `frame_encoder`. It needs torch and transformers.

memory = RobotMemory(frame_encoder=DinoV2())
"""

import torch
from transformers import AutoModel

MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class DinoV2:
    def __init__(self, model="facebook/dinov2-small"):
        self.name = model  # Vectors are kept in the store under this.
        self.model = AutoModel.from_pretrained(model).eval()

    @torch.inference_mode()
    def __call__(self, frames):
        """`frames` are RGB from 0 to 255, of shape (frames, height, width, 3)."""
        pixels = torch.from_numpy(frames).permute(0, 3, 1, 2) / 255
        pixels = torch.nn.functional.interpolate(pixels, 224, mode="bilinear", antialias=True)
        vectors = self.model(pixel_values=(pixels - MEAN) / DEVIATION).pooler_output
        return torch.nn.functional.normalize(vectors)
