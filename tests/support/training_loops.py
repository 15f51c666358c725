"""A network with all that a careless evaluation disturbs, and a loop that trains it.

As a script it is one of two ranks: training_loops.py RANK FOLDER
"""

import sys
from datetime import timedelta

import torch
from support.own_models import unmixed_world
from torch import nn

import lamaudit


class Lora(nn.Linear):
    """Merged in evaluation mode and unmerged in training, as loralib's layers are."""

    def __init__(self):
        super().__init__(8, 6)
        self.down, self.up = nn.Parameter(torch.randn(2, 8)), nn.Parameter(torch.randn(6, 2) / 7)
        self.weight.requires_grad, self.merged = False, False

    def train(self, mode=True):
        super().train(mode)
        if mode == self.merged:
            self.weight += (-1 if mode else 1) * (self.up @ self.down).detach()
            self.merged = not mode
        return self

    def forward(self, x):
        return super().forward(x) + (0 if self.merged else x @ self.down.T @ self.up.T)


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.BatchNorm1d(8), Lora(), nn.Dropout(0.2), nn.Linear(6, 4))
        self.frozen = nn.BatchNorm1d(4).eval()
        self.register_buffer("uses", torch.zeros(()))
        self.calls, self.history, self.generator = 0, [], torch.Generator().manual_seed(1)

    def embed(self, observation):
        return observation[:, :3]

    def forward(self, source, target):
        self.uses += 1
        self.calls += 1
        self.history.append(len(source))
        noise = torch.rand((), generator=self.generator) + torch.rand(())
        code = self.frozen(self.layers(target.sub_(source)))
        if self.training:
            return code + noise / (self.calls + len(self.history) + self.uses)
        return code


def train(wrap, watch, rank=0, steps=4, device="cpu"):
    """The state after some steps. ``watch`` gets the wrapped network in the middle of each."""
    torch.manual_seed(0)
    network = Restless().to(device)
    model, optimiser = wrap(network), torch.optim.SGD(network.parameters(), 0.1, momentum=0.9)
    torch.manual_seed(rank)
    for number in range(steps):
        source, step = torch.randn(2, 16, 8, device=device)
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=number % 2 == 1):
            watch(model)
            loss = (model(source, source + step) - step[:, :4]).square().mean()
            watch(model)
        loss.backward()
        optimiser.step()
    return network.state_dict()


def main(rank, folder):
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/ranks", timedelta(seconds=60), world_size=2, rank=rank
    )
    monitor = lamaudit.Monitor(unmixed_world(), max_triples=20, questions="transfer")

    def on_rank_0(model):
        if rank == 0:
            assert monitor(model)["state_width"] == 3
            assert monitor(lambda a, b: model(a, b))["code_width"] == 4
        torch.distributed.barrier()

    ddp = nn.parallel.DistributedDataParallel
    plain, watched = (train(ddp, watch, rank, 3) for watch in (lambda model: None, on_rank_0))
    torch.testing.assert_close(watched, plain, rtol=0, atol=0)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
