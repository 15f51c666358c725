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


def shaken(model):
    """No weight keeps a default such as 0 or 1, which would hide a weight that was not loaded."""
    for parameter in model.parameters():
        parameter.add_(0.02 * torch.randn_like(parameter))
    return model.eval()


def bare_package(name, folder):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [str(folder)]


def frame_pairs(frames, size):
    from torchvision import transforms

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
    file.with_name("config.yaml").write_text("model: {lam_num_heads: 2}\n")
    return {"ids": found["indices"], "continuous": found["emb"], "quantised": found["z_q"][:, 0]}


def alam(checkout, frames, file):
    # The perceptual loss would download VGG. This stand-in leaves tensors under its name too.
    sys.modules["lpips"] = types.SimpleNamespace(LPIPS=lambda net: torch.nn.Linear(2, 2))
    sys.modules["IPython"] = types.SimpleNamespace(embed=None)
    from Algebraic_latent_action_model.latent_action_model.models import (
        ctl_latent_action_tokenizer_v3 as module,
    )

    model = shaken(module.LatentActionTokenizer(3, 96, 16, 32, 14, 3, 2, 4, 7, None))
    resized = [
        PIL.Image.fromarray(one).resize((224, 224), PIL.Image.Resampling.BILINEAR) for one in frames
    ]
    images = torch.from_numpy(np.stack(resized)).movedim(-1, 1) / 255
    codes = model.vq_encode(torch.stack([images[:-1], images[1:]], 1))["physical_latent_action"]
    spread_codebook(model.vector_quantizer.embedding.weight, codes)
    # The pass that training makes, which shares no entry point with the adapter.
    found = model(images[:-1], images[1:], images[1:], return_recons_only=True)
    torch.save(model.get_state_dict_to_save(), file)
    file.with_name("config.yaml").write_text("model_dim: 96\nnum_heads: 4\n")
    return {
        "ids": found["indices_01"],
        "continuous": found["phys_a_01"][:, 0],
        "quantised": model.vector_quantizer.get_codebook_entry(found["indices_01"]),
        "predicted": found["recon_pixel_values_01"],
    }


def adaworld(checkout, frames, file, project="lam"):
    """Their loader reads the frames from a lossless video, in which each stands twice."""
    sys.path.insert(0, str(checkout / project))
    import cv2
    from lam import dataset
    from lam.modules import LatentActionModel

    os.chdir(file.parent)  # AdaWorld chooses its gap by words in the path.
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"FFV1"), 10, frames.shape[2:0:-1])
    for frame in frames.repeat(2, axis=0):
        video.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    video.release()
    dataset.randint = lambda low, high: 2  # DreamDojo draws its gap.
    loader = types.SimpleNamespace(resolution=256, output_format="t h w c", padding="none")
    images = dataset.VideoDataset.load_video_slice(loader, "clip.avi", len(frames), 0)

    model = shaken(LatentActionModel(3, 96, 32, 16, 3, 2, 4))
    found = model({"videos": torch.stack([images[:-1], images[1:]], 1)})
    torch.save({"state_dict": prefixed(model, "lam."), "hyper_parameters": {"beta": 2e-4}}, file)
    predicted = found["recon"][:, 0].movedim(-1, 1)
    return {"input": images.movedim(-1, 1), "mean": found["z_mu"], "predicted": predicted}


def dreamdojo(checkout, frames, file):
    return adaworld(checkout, frames, file, "external/lam_project")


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
