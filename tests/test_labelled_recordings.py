from dataclasses import replace

import numpy as np
import pytest

from evpose import EvposeError, demo
from evpose.recording import LabelledRecording
from evpose_sdk.datasets.sequences import Sequence, draw_windows, load_sequences, save_sequences
from testbed.support import events_of, shifted


def reloaded(folder, recording, **changes):
    replace(recording, **changes).save(folder / "a.npz")
    return LabelledRecording.load(folder / "a.npz")


def test_a_clean_recording_loses_no_event(take):
    assert np.array_equal(take[0].events, np.load(demo.RECORDINGS[0])["events"])


def test_strays_are_dropped_and_reported_once(take, tmp_path, caplog):
    clean = shifted(take[0].events, 50_000_000)
    strays = events_of((0, 1, 1, 1), (clean["t"][9000], 346, 5, 0), (3_650_000_000, 1, 1, 1))
    events = np.insert(clean, [5000, 9000, len(clean)], strays)
    for _ in range(2):
        assert np.array_equal(reloaded(tmp_path, take[0], events=events).events, clean)
    assert caplog.text.count("dropped: 3") == 1


def test_a_wrong_size_or_a_second_clock_is_refused(take, tmp_path):
    with pytest.raises(EvposeError, match="outside its 128×128"):
        reloaded(tmp_path, take[0], size=(128, 128))
    with pytest.raises(EvposeError, match="backwards"):
        reloaded(tmp_path, take[0], events=np.tile(take[0].events, 2))


def test_cocos_keypoints_are_mirrored_in_their_own_order(tmp_path):
    numbered = np.arange(1.0, 18)[None, :, None]
    save_sequences(
        tmp_path / "a.npz", [Sequence(numbered * [1, 1], numbered * [1, 1, 1], "", True)]
    )
    sequences, rng = load_sequences(tmp_path / "a.npz", 17), np.random.default_rng(0)
    draws = (draw_windows(sequences, np.array([1]), 1, True, rng)[0] for _ in range(20))
    mirrored = next(sample for sample in draws if sample["joints"][0, 0] < 0)
    # The nose stays and the eyes change places, while among the joints the legs do.
    assert mirrored["input"][0, :3, 1].tolist() == [1, 3, 2]
    assert mirrored["joints"][:7, 1].tolist() == [1, 5, 6, 7, 2, 3, 4]
