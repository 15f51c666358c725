"""The makers' side of the release checks: CASE CHECKOUT FOLDER.

Each case builds a model with its makers' code and random weights, saves it in the layout of their
releases, and runs their own preprocessing and inference. It imports nothing of lamaudit.
"""

import argparse
import os
import sys
import types
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from torchvision import transforms


def shaken(model):
    """No weight keeps a default such as 0 or 1, which would hide a weight that was not loaded."""
    for parameter in model.parameters():
        parameter.add_(0.02 * torch.randn_like(parameter))
    return model.eval()


def bare_package(name, folder):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [str(folder)]


def frame_pairs(frames, size):
    prepare = transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
    images = torch.stack([prepare(PIL.Image.fromarray(frame)) for frame in frames])
    return torch.stack([images[:-1], images[1:]], 1)


def spread_codebook(codebook, codes):
    """Put the entries among the codes, so that different inputs get different ids."""
    codes = codes.reshape(-1, codes.shape[-1])
    picked = codes[torch.randint(len(codes), (len(codebook),))]
    codebook.copy_(picked + 0.3 * codes.std(0) * torch.randn_like(picked))


def prefixed(model, prefix):
    return {prefix + key: value for key, value in model.state_dict().items()}


def lapa(checkout, frames, file, tokens=4, patch=32):
    bare_package("laq_model", checkout / "laq" / "laq_model")
    from laq_model import latent_action_quantization as module

    quantiser = module.NSVQ
    module.NSVQ = lambda device, **options: quantiser(device="cpu", **options)
    sizes = {"dim": 64, "quant_dim": 16, "codebook_size": 8, "dim_head": 8, "heads": 4}
    model = module.LatentActionQuantization(
        **sizes,
        image_size=256,
        patch_size=patch,
        spatial_depth=2,
        temporal_depth=3,
        code_seq_len=tokens,
    )
    shaken(model)
    video, seen = frame_pairs(frames, 256).transpose(1, 2), []
    model.vq.cnn_encoder.register_forward_hook(lambda _, __, output: seen.append(output))
    model.inference(video, return_only_codebook_ids=True)
    continuous = (seen[1] - seen[0]).flatten(2).mT
    spread_codebook(model.vq.codebooks, continuous)
    ids = model.inference(video, return_only_codebook_ids=True)
    torch.save(prefixed(model, "module."), file)
    return {"ids": ids, "continuous": continuous, "quantised": model.vq.codebooks[ids]}


def lapa_2_tokens(checkout, frames, file):
    return lapa(checkout, frames, file, tokens=2)


def lapa_16_tokens(checkout, frames, file):
    return lapa(checkout, frames, file, tokens=16, patch=16)


def univla(checkout, frames, file):
    sys.path.append(os.environ["LAMAUDIT_DINOV2_CHECKOUT"])
    from dinov2.hub import backbones
    from latent_action_model.genie.modules import ControllableDINOLatentActionModel

    def from_hub(repository, name):
        backbone = getattr(backbones, name)(pretrained=False)
        backbone.blocks = backbone.blocks[:3]
        return backbone

    torch.hub.load = from_hub
    model = shaken(ControllableDINOLatentActionModel(3, 128, 16, 16, 14, 2, 1, 2))
    videos = frame_pairs(frames, 224)
    spread_codebook(model.vq_action.codebook.weight, model.vq_encode(videos)["emb"])
    found = model.vq_encode(videos)
    torch.save({"state_dict": prefixed(model, "lam."), "epoch": 0}, file)
    return {"ids": found["indices"], "continuous": found["emb"], "quantised": found["z_q"][:, 0]}


def vjepa2_input(checkout, frames, file):
    from evals.hub.preprocessor import vjepa2_preprocessor

    return {"input": vjepa2_preprocessor()(list(frames))[0]}


def vjepa21(checkout, frames, file):
    import hubconf

    clip = hubconf.vjepa2_preprocessor(crop_size=384)(list(frames))[0]
    model = shaken(hubconf.vjepa2_1_vit_base_384(pretrained=False)[0])
    weights = prefixed(model, "module.backbone.")
    decoy = {key: torch.zeros(1).expand(value.shape) for key, value in weights.items()}
    torch.save({"target_encoder": decoy, "ema_encoder": weights}, file)
    single = model(clip[None, :, -1:]).mean(1)
    return {"input": clip, "features": model(clip[None]).mean(1), "single": single}


def videomaev2(checkout, frames, file):
    bare_package("dataset", checkout / "dataset")
    from dataset import video_transforms, volume_transforms
    from models import vit_small_patch16_224

    clip = list(frames)
    for step in (
        video_transforms.Resize(224, interpolation="bilinear"),
        video_transforms.CenterCrop(224),
        volume_transforms.ClipToTensor(),
        video_transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ):
        clip = step(clip)
    model = shaken(vit_small_patch16_224(num_classes=710, all_frames=len(frames)))
    torch.save({"module": model.state_dict(), "args": argparse.Namespace(lr=1e-3)}, file)
    return {"input": clip, "features": model.forward_features(clip[None])}


if __name__ == "__main__":
    case, checkout, folder = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    sys.path.insert(0, str(checkout))
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.Tensor.cuda = lambda tensor: tensor
    result = globals()[case](checkout, np.load(folder / "frames.npy"), folder / "weights.pt")
    np.savez(folder / "expected.npz", **{name: value.numpy() for name, value in result.items()})
