"""Runs a CNN in PyTorch up to its last layer, and finishes it with a kernel of our own.

The kernel finds all its tensors in one __constant__ struct. None of them is copied.
"""

import sys

import cupy
import devsym
import numpy as np
import torch
from torch import nn


@devsym.struct
class Layer:
    pictures: np.int32
    channels: np.int32
    pixels: np.int32
    classes: np.int32
    activations: devsym.Pointer[np.float32] = devsym.field(
        count="pictures * channels * pixels"
    )
    weights: devsym.Pointer[np.float32] = devsym.field(count="classes * channels")
    bias: devsym.Pointer[np.float32] = devsym.field(count="classes")
    scores: devsym.Pointer[np.float32] = devsym.field(count="pictures * classes")


# It averages each channel of a picture, and weighs the averages into a score for each class.
KERNEL = """
__constant__ Layer layer;

extern "C" __global__ void classify() {
    const int picture = blockIdx.x, label = threadIdx.x;
    const float *pixel = layer.activations + picture * layer.channels * layer.pixels;
    float score = 0;
    for (int channel = 0; channel < layer.channels; channel++) {
        float sum = 0;
        for (int i = 0; i < layer.pixels; i++) {
            sum += *pixel++;
        }
        score += layer.weights[label * layer.channels + channel] * sum;
    }
    layer.scores[picture * layer.classes + label] = score / layer.pixels + layer.bias[label];
}
"""


def classify(
    module: cupy.RawModule, activations: torch.Tensor, last: nn.Linear
) -> torch.Tensor:
    pictures, channels, height, width = activations.shape
    scores = torch.empty(pictures, last.out_features, device="cuda")
    layer = Layer(
        pictures=pictures,
        channels=channels,
        pixels=height * width,
        classes=last.out_features,
        activations=activations.contiguous(),
        weights=last.weight.detach(),
        bias=last.bias.detach(),
        scores=scores,
    )
    with devsym.bind(module, "layer", layer):
        module.get_function("classify")((pictures,), (last.out_features,), ())
    return scores


def main() -> int:
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    body = nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 3), nn.ReLU()
    ).cuda()
    last = nn.Linear(32, 10).cuda()
    module = cupy.RawModule(code=devsym.declare(Layer) + KERNEL)

    activations = body(torch.rand(8, 3, 28, 28, device="cuda"))
    scores = classify(module, activations, last)

    expected = last(activations.mean(dim=(2, 3)))
    error = float((scores - expected).abs().max() / expected.abs().max())
    print(
        f"{len(scores)} pictures; relative error against PyTorch's own layer: {error:.1e}"
    )
    return 0 if error < 1e-5 else 1


if __name__ == "__main__":
    sys.exit(main())
