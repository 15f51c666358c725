"""Small files in LARYBench's layout: a red square that goes where its absolute actions say."""

import numpy as np
import PIL.Image

import lamaudit

SIDE = 32
LAYOUTS = {
    "calvin": ("calvin/{split}_stride5", ("train", "val"), 5, 7),
    "vlabench": ("vlabench", ("train", "val"), 5, 7),
    "agibotbeta": ("agibot_45", ("seen_train", "seen_val", "unseen"), 45, 16),
    "robocoin": ("robocoin_10", ("seen_train", "seen_val", "unseen"), 10, 12),
}


def picture(place):
    frame = np.full((SIDE, SIDE, 3), 60, np.uint8)
    x, y = np.rint(place).astype(int)
    frame[y - 2 : y + 2, x - 2 : x + 2] = (250, 0, 0)
    return frame


def write_lists(root, dataset, episodes=4, pairs=4):
    """The lists under root/data, and their files under root/regression. Gives the lists' paths.

    As in LARYBench, CALVIN's splits use the same names, and VLABench is split by pair.
    """
    folder, splits, gap, width = LAYOUTS[dataset]
    rng, rows = np.random.default_rng(0), {split: [] for split in splits}
    for part, split in enumerate(splits):
        place = root / "regression" / folder.format(split=split)
        task = f"task_{part}/" if len(splits) == 3 else ""
        for number in range(episodes):
            name = f"ep_{number if dataset == 'calvin' else number + part * episodes}"
            images, actions = f"{task}images/{name}", f"{task}actions/{name}"
            for made in (images, actions):
                (place / made).mkdir(parents=True)
            first, stops = 65 * number, [rng.integers(8, 24, 2)]
            for _ in range(pairs):
                stops.append((stops[-1] + rng.choice([-4, -3, -2, 2, 3, 4], 2)).clip(3, 29))
            frames = [f"{images}/frame_{first + gap * at:06d}.png" for at in range(pairs + 1)]
            for stop, frame in zip(stops, frames, strict=True):
                PIL.Image.fromarray(picture(stop)).save(place / frame)
            for at in range(pairs):
                start = first + gap * at
                action = f"{actions}/action_{start:06d}to{start + gap - 1:06d}.npy"
                chunk = np.zeros((gap, width))
                chunk[:, :2] = np.linspace(stops[at], stops[at + 1], gap)
                np.save(place / action, chunk)
                listed = splits[at % 2] if dataset == "vlabench" else split
                rows[listed].append(f"{dataset},a2d,{frames[at]},{frames[at + 1]},{action}\n")
    (root / "data").mkdir(exist_ok=True)
    paths = [root / "data" / f"{dataset}_metadata_{split}.csv" for split in splits]
    for path, lines in zip(paths, rows.values(), strict=True):
        rng.shuffle(lines)
        path.write_text("".join(["dataset,robot_type,src_img,tgt_img,action\n", *lines]))
    return paths


def _place(frames):
    import torch

    red, axis = (frames[:, 0] > 0.9).float(), torch.arange(SIDE) + 0.5
    return torch.stack([red.sum(1) @ axis, red.sum(2) @ axis], 1) / red.sum((1, 2))[:, None]


def step(source, target):
    """The square's displacement, which is the last action less the first."""
    return _place(target) - _place(source)


def copy(source, target):
    return _place(source)


step.pixels = copy.pixels = lamaudit.Pixels((SIDE, SIDE))
