"""When tracks are confirmed and end, against the test's closed forms."""

import math

import numpy as np
import pytest

from evpose.config import LifeCycleConfig
from evpose.fusion.report import Reporter
from evpose.fusion.skeletons import fuse
from evpose.scene import COASTING, CONFIRMED, ENDED, MISSED, SEEN, TENTATIVE, UNASKED
from evpose.tracking.life_cycle import update_life_cycles
from testbed import scenes
from testbed.made_up import add_track, person, scene_of

RULES, RIG = LifeCycleConfig(), scenes.corners(1)


def room(*spots):
    scene = scene_of(RIG)
    for row, spot in enumerate(spots):
        add_track(scene, RIG, row, *person(0, spot), (0,))
    fuse(scene, 1.7, 0.01)
    return scene


def make_tentative(scene, row, presence):
    scene.tracks[["stage", "id", "evidence"]][row] = TENTATIVE, 0, 0
    scene.views[["outcome", "presence"]][row, 0] = SEEN, presence


def seconds_until(scene, stage, row=0, step_s=0.001, longest_s=5):
    for step in range(1, round(longest_s / step_s)):
        update_life_cycles(scene, step_s, scene.config[0])
        if scene.tracks[row]["stage"] == stage:
            return step * step_s
    return math.inf


@pytest.mark.parametrize("presence", [4, 4.4, 5, 7, 9.5, 30])
@pytest.mark.parametrize("step_s", [0.001, 0.01])
def test_stronger_evidence_confirms_sooner_and_weak_evidence_never(presence, step_s):
    scene = room((0, 0))
    make_tentative(scene, 0, presence)
    limit = min(presence - RULES.neutral_presence, RULES.most_gain) * RULES.tentative_memory_s
    expected = math.inf
    if limit > RULES.confirm:
        expected = -RULES.tentative_memory_s * math.log(1 - RULES.confirm / limit)
    assert seconds_until(scene, CONFIRMED, step_s=step_s) == pytest.approx(expected, abs=step_s)


def test_a_tentative_track_that_the_detector_doubts_ends_without_an_id():
    scene = room((0, 0))
    make_tentative(scene, 0, 1.5)
    assert seconds_until(scene, ENDED) == pytest.approx(-RULES.tentative_end / 2, abs=0.002)
    assert scene.counters["ids"] == 1


def test_misses_end_a_track_as_fast_as_they_weigh():
    for weight in (1, 0.25):
        scene = room((0, 0))
        scene.views[["outcome", "due", "miss_weight"]][0, 0] = MISSED, True, weight
        expected = (RULES.most_evidence - RULES.end) / (RULES.most_loss * weight)
        assert seconds_until(scene, ENDED) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(("evidence", "held"), [(2, True), (0.9, True), (0.6, False)])
def test_only_someone_who_was_well_seen_is_held_for_good(evidence, held):
    scene = room((0, 0))
    scene.tracks[0]["evidence"] = evidence
    scene.views[["outcome", "still_s"]][0, 0] = UNASKED, 9
    assert (seconds_until(scene, ENDED, step_s=0.1, longest_s=600) == math.inf) == held


@pytest.mark.parametrize(("inside", "loss"), [(1, RULES.coasting_loss), (0, RULES.outside_loss)])
def test_a_track_without_views_coasts_and_ends_sooner_outside_them(inside, loss):
    scene = room((0, 0))
    scene.views[["active", "settled", "inside"]][0, 0] = False, False, inside
    assert seconds_until(scene, COASTING) == 0.001
    assert seconds_until(scene, ENDED) == pytest.approx((2 - RULES.end) / loss, abs=0.003)


@pytest.mark.parametrize(("spot", "ids"), [((0.2, -0.2), [1]), ((1.3, -1.3), [1, 3])])
def test_someone_who_reappears_where_a_track_coasts_has_its_id(spot, ids):
    scene = room((0, 0), spot)
    scene.views[["active", "settled"]][0, 0] = False, False
    make_tentative(scene, 1, 12)
    seconds_until(scene, CONFIRMED, row=1)
    assert scene.tracks["id"][scene.tracks["stage"] != ENDED].tolist() == ids


def test_beyond_sixteen_people_the_nearest_are_given_and_that_is_said_once(caplog):
    scene, report = room(*[(-0.1 * row, 0) for row in range(20)]), Reporter(RIG.cameras)
    distances = np.random.default_rng(0).permutation(20) + 1.0
    scene.views["distance_m"][:20, 0] = distances
    poses = [report(scene, t_us) for t_us in (0, 1)]
    assert [one.id for one in poses[0].people] == (np.flatnonzero(distances <= 16) + 1).tolist()
    assert report.left_out == 4 and caplog.text.count("more than 16 people") == 1
