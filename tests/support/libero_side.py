"""LIBERO's side of the release check: CHECKOUT FOLDER. It imports nothing of lamaudit.

It builds the official policy from the official YAML, and saves its weights and what it computes.
"""

import sys
import types
from pathlib import Path

import numpy as np
import torch
import yaml
from easydict import EasyDict
from portable_dropout import bernoulli_, dropout
from torchvision.transforms import functional


def official_policy(root):
    for name in ("libero", "libero.lifelong", "libero.lifelong.models"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(root.joinpath(*name.split(".")))]
    from libero.lifelong.models.bc_transformer_policy import BCTransformerPolicy

    configs = root / "libero" / "configs"
    policy = yaml.safe_load((configs / "policy" / "bc_transformer_policy.yaml").read_text())
    for default in policy.pop("defaults"):
        ((group, file),) = default.items()
        path = configs / "policy" / group.partition("@")[0] / file
        policy[group.rpartition("@")[2]] = yaml.safe_load(path.read_text())
    data = yaml.safe_load((configs / "data" / "default.yaml").read_text())
    config = EasyDict(device="cpu", policy=policy, data=data, train={"use_augmentation": False})
    shapes = dict.fromkeys(data["obs"]["modality"]["rgb"], (3, 128, 128))
    return BCTransformerPolicy(config, {"all_shapes": shapes, "ac_dim": 7})


def described(prefix, mixture):
    modes = mixture.component_distribution
    parts = {"mean": modes.mean, "sd": modes.stddev, "logits": mixture.mixture_distribution.logits}
    return {f"{prefix}_{name}": values for name, values in parts.items()}


def main(checkout, folder):
    torch.manual_seed(0)
    policy = official_policy(checkout)
    found = {f"initial/{name}": p.detach().std() for name, p in policy.named_parameters()}
    with torch.no_grad():
        for name, tensor in policy.state_dict().items():
            if name.endswith(("weight", "bias", "running_mean", "running_var")):
                tensor.add_(0.02 * torch.randn_like(tensor))
    torch.save(policy.state_dict(), folder / "weights.pt")

    given = {name: torch.tensor(values) for name, values in np.load(folder / "given.npz").items()}
    views = given["images"].movedim(-1, -3).float() / 255
    observed = {
        "agentview_rgb": views[:, :, 0],
        "eye_in_hand_rgb": views[:, :, 1],
        "joint_states": given["proprio"][..., :7],
        "gripper_states": given["proprio"][..., 7:],
    }

    def batch(steps):
        return {
            "obs": {name: values[:, steps] for name, values in observed.items()},
            "task_emb": given["language"].expand(len(views), -1),
            "actions": given["actions"][:, steps],
        }

    policy.eval()
    with torch.no_grad():
        found |= described("window", policy(batch(slice(10))))
        found["eval_loss"] = policy.compute_loss(batch(slice(10)))
    hook = policy.policy_head.register_forward_hook(
        lambda module, inputs, mixture: found.update(described("rollout", mixture))
    )
    for step in range(views.shape[1]):
        policy.get_action(batch(step))
    hook.remove()

    policy.train()
    torch.nn.functional.dropout, torch.Tensor.bernoulli_ = dropout, bernoulli_
    torch.manual_seed(1)
    found["train_loss"] = policy.compute_loss(batch(slice(10)))
    found["train_loss"].backward()
    found |= {f"gradient/{name}": p.grad for name, p in policy.named_parameters()}

    for amount in (-0.3, 0.2):
        for name in ("brightness", "contrast", "saturation", "hue"):
            factor = amount if name == "hue" else 1 + amount
            found[f"{name}{amount}"] = getattr(functional, f"adjust_{name}")(views[0, 0], factor)
    np.savez(folder / "expected.npz", **{k: v.detach().numpy() for k, v in found.items()})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
