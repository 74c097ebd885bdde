"""The peers that a PyTorch user would write: in float16 on a GPU, and in float32 on a CPU."""

import torch

from elmsight.features.ldelm.maps import MAPS


@torch.inference_mode()
def paper_features(model, frames, device, batch_size):
    """Return a function that runs a fitted `LDELMFeatures("paper")` on precomputed maps."""
    channels = model.sampling_(frames, color=True, depth=True)
    dtype = torch.float32 if device == "cpu" else torch.float16
    stacks = {name: torch.from_numpy(MAPS[name](channels)).to(dtype) for name in model.streams_}
    weights = {
        name: [torch.from_numpy(layer.weights).to(device, dtype) for layer in stream.network.layers]
        for name, stream in model.streams_.items()
    }

    def forward(images, layers):
        H = torch.nn.functional.unfold(images.to(device), 9).transpose(1, 2).contiguous()
        for W in layers:
            H = (H @ W).sigmoid_()
        half = (images.shape[2] - 8) // 2
        return H.view(len(H), 2, half, 2, half, -1).mean((2, 4), dtype=torch.float32).flatten(1)

    def extract_features():
        parts = [
            torch.cat([forward(part, weights[name]) for part in stack.split(batch_size)])
            for name, stack in stacks.items()
        ]
        return torch.cat(parts, 1).cpu().numpy()

    return extract_features


@torch.inference_mode()
def fit_elm(X, y, n_neurons, alpha, device):
    """Fit a sigmoid ELM with float16 products and float32 accumulation."""
    W = torch.randn(X.shape[1], n_neurons, device=device).half() / X.shape[1] ** 0.5
    T = torch.nn.functional.one_hot(torch.from_numpy(y).to(device)).half()
    gram, cross = alpha * torch.eye(n_neurons, device=device), 0
    for rows, targets in zip(torch.from_numpy(X).split(50_000), T.split(50_000), strict=True):
        H = (rows.to(device).half() @ W).sigmoid_()
        gram += torch.mm(H.T, H, out_dtype=torch.float32)
        cross = cross + torch.mm(H.T, targets, out_dtype=torch.float32)
    return torch.linalg.solve(gram, cross).cpu()
