"""Train a small click model on several processes, with exact metrics over all of them.

Run it with: torchrun --standalone --nproc-per-node 2 examples/train.py
"""

import os

import torch
import torch.distributed as dist
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.parallel import DistributedDataParallel

from rankgauge.torch import DecayAUC, MetricSet, TrainMetricWrapper

BATCH_ROWS = 500


def make_log(rows, seed):
    """A click depends on eight features of the item, and on how keen the user is."""
    random = torch.Generator().manual_seed(seed)
    features, user = torch.randn(rows, 8, generator=random), torch.arange(rows) % 997
    logits = features @ torch.linspace(-0.5, 0.5, 8) + user % 3 - 3
    return features, torch.rand(rows, generator=random) < logits.sigmoid(), user


def own_batches(log, device):
    """Ranks take turns, so a user's rows are spread over all of them."""
    batches = list(zip(*(column.to(device).split(BATCH_ROWS) for column in log), strict=True))
    return batches[dist.get_rank() :: dist.get_world_size()]


def main():
    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(0)
    model = DistributedDataParallel(torch.nn.Linear(8, 1).to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    train_auc = TrainMetricWrapper(DecayAUC(), decay_rate=0.9, decay_step=10)
    validation = MetricSet(["auc", "gauc", "ndcg@10", "ne(logits=true)"])

    for epoch in range(3):
        log = make_log(30_000 * dist.get_world_size(), seed=epoch)
        for features, click, _ in own_batches(log, device):
            logits = model(features)[:, 0]
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(logits, click.float()).backward()
            optimizer.step()
            train_auc.update(logits, click)

        validation.reset()
        with torch.no_grad():  # the batches need not come out even, so nothing is padded
            for features, click, user in own_batches(make_log(20_300, seed=99), device):
                validation.update(model.module(features), click, user)

        values = {"train_auc": train_auc.compute(), **validation.compute()}  # on every rank
        if dist.get_rank() == 0:
            print(f"epoch {epoch}:", *(f"{name} {value:.4f}" for name, value in values.items()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
