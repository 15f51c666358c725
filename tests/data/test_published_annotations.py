import shutil

import numpy as np
import pytest
from support.recordings import codes, load, shown, write, write_frames, write_video

from lamaudit.core.errors import InputError


def sizes(dataset):
    return [int(np.sum(dataset.recording_split == split)) for split in ("train", "val", "test")]


def test_captaincook4d(shared_data):
    root = shared_data / "ann_captaincook4d"
    dataset = load(root)
    assert dataset.dropped == {"skipped steps": 287, "duplicate segments": 10}
    assert (len(dataset.source), sizes(dataset)) == (5413 - 10, [213, 62, 109])
    assert dataset.facts["unsorted_recordings"] == 72
    table = load(root / "annotation_csv/step_annotations.csv", official_split="person")
    assert np.array_equal(table.end, dataset.end) and sizes(table) == [204, 84, 96]
    with pytest.raises(InputError, match="lists no recordings"):
        load(root, official_split="recipes")


def test_captaincook4d_finds_its_videos_around_the_annotations(tmp_path):
    steps = [{"start_time": 0.5, "end_time": 1.52, "description": "stir"}]
    write(
        tmp_path / "annotations/annotation_json/step_annotations.json",
        {"1_7": {"steps": steps}, "1_8": {"steps": steps}},
    )
    write_video(tmp_path / "gopro/resolution_360p/1_7_360p.mp4", 20)
    dataset = load(tmp_path)
    assert shown(dataset, "1_7") == [(5, 15)] and dataset.dropped == {"recordings without video": 1}


def test_impact(shared_data):
    ego = load(shared_data / "ann_impact")
    assert len(ego.recordings) == 112 and ego.dropped["background segments"] == 1154
    assert len(ego.source) + sum(ego.dropped.values()) == 4423
    assert list(zip(ego.start[:2], ego.end[:2], strict=True)) == [(0, 82), (245, 455)]
    fine = load(shared_data / "ann_impact", annotation_level="fine-left")
    assert fine.recordings[0] == ego.recordings[0] and (fine.start[0], fine.end[0]) == (229, 450)


@pytest.mark.parametrize(
    ("folder", "camera", "split"), [("", "all", 1), ("", "all", 4), ("TAS", (), 1)]
)
def test_impact_views_never_straddle(shared_data, folder, camera, split):
    dataset = load(shared_data / "ann_impact" / folder, camera=camera, official_split=str(split))
    places = {
        (name[:13], at)
        for name, at in zip(dataset.recordings, dataset.recording_split, strict=True)
    }
    assert len(places) == len({execution for execution, _ in places}) < len(dataset.recordings)
    assert codes(dataset) & {"straddling-groups", "unusable-splits"}


def test_holoassist(shared_data, tmp_path):
    with pytest.raises(InputError, match=r"split lists.*no annotations"):
        load(shared_data / "ann_holoassist_splits")
    shutil.copy(shared_data / "ann_holoassist_splits/data-splits-v1_2.zip", tmp_path)
    events = [
        {"label": "Narration", "start": 0, "end": 3, "attributes": {}},
        {
            "label": "Fine grained action",
            "start": 1,
            "end": 1.2,
            "attributes": {"verb": "Grab", "noun": "none"},
        },
        {
            "label": "Coarse grained action",
            "start": 1.5,
            "end": 2.5,
            "attributes": {"Verb": "open", "Noun": "lid"},
        },
        {
            "label": "Coarse grained action",
            "start": 0,
            "end": 1,
            "attributes": {"Verb": "take", "Noun": "cup"},
        },
    ]
    names = ("R0027-12-GoPro", "other")
    write(
        tmp_path / "data-annotation-trainval-v1_1.json",
        [{"video_name": n, "events": events} for n in names],
    )
    for place, name in enumerate(names):
        write_video(tmp_path / f"video/{name}/Export_py/Video_pitchshift.mp4", 30, 100 * place)
    dataset = load(tmp_path)
    assert (
        shown(dataset, "other") == [(100, 110), (115, 125)] and dataset.recording_split[0] == "val"
    )
    assert dataset.label[:2].tolist() == ["take cup", "open lid"]
    assert load(tmp_path, annotation_level="fine").label.tolist() == ["grab", "grab"]


def test_assembly101(tmp_path):
    coarse = tmp_path / "coarse-annotations"
    write(coarse / "coarse_labels/assembly_s1.txt", "000000010\t000000020\tattach the wheel\t\n")
    write(coarse / "coarse_labels/disassembly_s1.txt", '"0";"5";"detach wheel"\r\n')
    write(coarse / "coarse_splits/val_coarse_assembly.txt", "assembly_s1.txt\tshared\ta30\tsuv\n")
    write(coarse / "coarse_splits/test_coarse_disassembly.txt", "disassembly_s1.txt\tshared\n")
    rows = [f"0,s1/{view}.mp4,3,9,clap hand" for view in ("C10404_rgb", "HMC_21176875_mono10bit")]
    write(
        tmp_path / "fine-grained-annotations/train.csv",
        "\n".join(["id,video,start_frame,end_frame,action_cls", *rows]),
    )
    write_video(tmp_path / "recordings/s1/C10404_rgb.mp4", 60, fps=60)
    write_video(tmp_path / "recordings/s1/HMC_21176875_mono10bit.mp4", 60, 100, fps=60)
    dataset = load(tmp_path)
    assert shown(dataset, "assembly_s1/C10404_rgb") == [(20, 40)]
    assert dataset.label[0] == "attach the wheel" and set(dataset.recording_split) == {"test"}
    fine = load(tmp_path, annotation_level="fine", camera="all")
    assert shown(fine, "s1/e1") == [(106, 118)] and fine.recording_group.tolist() == [0, 0]


def test_cholect50(tmp_path):
    def vector(triplet, phase):
        return [triplet, *[-1] * 13, phase]

    frames = (
        [[vector(-1, 0)]] * 2 + [[vector(7, 0), vector(3, 0)]] * 3 + [[]] + [[vector(3, 1)]] * 6
    )
    annotations = {key: frames[int(key)] for key in sorted(map(str, range(12)))}
    categories = {"phase": {"0": "preparation", "1": "dissection"}}
    for name in ("VID01", "VID06", "VID08"):
        write(
            tmp_path / f"labels/{name}.json",
            {"fps": 1, "annotations": annotations, "categories": categories},
        )
        write_frames(tmp_path / "videos" / name, 12)
    phases = load(tmp_path)
    assert shown(phases, "VID06") == [(0, 6), (6, 11)] and phases.label[1] == "dissection"
    assert phases.recording_split.tolist() == ["train", "test", "val"]
    triplets = load(tmp_path, annotation_level="triplet", official_split="fold5")
    assert shown(triplets, "VID01") == [(2, 5), (6, 11)] and triplets.recording_split[0] == "test"


def test_epic_kitchens_goes_by_timestamps(tmp_path):
    header = "narration_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,"
    header += "start_frame,stop_frame,verb,noun"
    rows = [
        "a_10,P01_01,,00:00:02.10,00:00:02.90,126,174,put,cup",
        "a_2,P01_01,,00:00:00.14,00:00:01.00,8,60,take,cup",
    ]
    write(tmp_path / "EPIC_100_train.csv", "\n".join([header, *rows]))
    write_video(tmp_path / "P01/videos/P01_01.MP4", 30)
    dataset = load(tmp_path)
    assert shown(dataset, "P01_01") == [(1, 10), (21, 29)] and dataset.label[0] == "take cup"


def test_features_with_labels_for_each_frame(tmp_path):
    features = np.arange(10.0) + 100 * np.arange(3)[:, None]
    (tmp_path / "features").mkdir()
    names = {
        "P03_cam01_P03_tea": features,
        "P03_webcam02_P03_tea": features.T,
        "P04_cam01_P04_tea": features[:, :9],
    }
    for name, array in names.items():
        np.save(tmp_path / f"features/{name}.npy", array)
        write(tmp_path / f"groundTruth/{name}.txt", "SIL\n" * 2 + "pour\n" * 3 + "stir\n" * 5)
    write(tmp_path / "splits/test.split1.bundle", "P04_cam01_P04_tea.txt\n")
    dataset = load(tmp_path)
    assert dataset.features[dataset.source, 1].tolist() == [102, 105] * 3
    assert dataset.features[dataset.target, 0].tolist() == [5, 9, 5, 9, 5, 8]
    assert dataset.recording_group.tolist() == [0, 0, 1] and dataset.recording_split[2] == "test"
    assert load(tmp_path, camera="webcam02").recordings == ("P03_webcam02_P03_tea",)
    np.save(tmp_path / "features/P03_cam01_P03_tea.npy", np.zeros((64, 40)))
    with pytest.raises(InputError, match="for 10 labels"):
        load(tmp_path)
