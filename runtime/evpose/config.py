"""Every tuned constant of the Tracker. What depends on the model travels in its bundle instead.

A name ends in its unit. Lengths in an image have none: they are shares of the side of the
person's ROI, which is 1.3 times their height. Activity is counted in blocks. Presence is the
detector's log-odds that someone is there. Evidence is presence times seconds, since successive
detections share their mistakes. Unless a comment says otherwise, a constant was fitted to
simulated people who perform the training and validation motion.
"""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class DenoiseConfig:
    #: A pixel that fires for so long without such a pause is hot, or sees a lamp.
    hot_after_us: int = 300_000
    pause_us: int = 20_000
    #: An event needs a neighbour that fired so shortly before that this share of noise passes.
    noise_passed: float = 0.15
    longest_support_us: int = 70_000
    measure_noise_every_us: int = 100_000


@dataclass(frozen=True)
class ActivityConfig:
    #: Along the sensor's shorter side.
    blocks: int = 32
    fade_ms: float = 80.0
    least_events_a_pixel: float = 0.03
    noise_deviations: float = 3.3
    #: A block's floor is the level that it never falls below. Limbs come and go, and raise none.
    floor_rise_s: float = 1.5
    floor_fall_s: float = 0.12
    floor_margin: float = 2.0
    #: A camera's freshness is its rate of events over the first time, as a share of the second's.
    newest_s: float = 0.015
    recent_s: float = 0.3


@dataclass(frozen=True)
class RoiConfig:
    #: Errors make a pose look larger, so its ROI is made tighter, unless it needs room to move.
    standing_zoom: float = 0.87
    walking_zoom: float = 0.97
    dither: float = 0.06
    #: A view of poor quality gets a wider ROI now and then.
    poor_quality: float = 6.0
    wide_every: int = 5
    wide_zoom: float = 1.7
    #: An ROI that would be turned by less than this is not, which is quicker to draw.
    least_turn_deg: float = 6.0
    #: What is nearer to someone else is blanked, unless it is this near to the ROI's own person.
    kept_reach: float = 0.04
    #: A search blanks what is this near to anyone who is tracked.
    blanked_reach: float = 0.1
    #: At lower rates of poses, people would leave their ROIs from one detection to the next.
    slowest_detection_hz: float = 10.0


@dataclass(frozen=True)
class SearchConfig:
    #: Searches a second, over all cameras: with nobody tracked and moving, and otherwise.
    idle_hz: float = 200.0
    busy_hz: float = 25.0
    least_activity: float = 2.0
    #: A person explains the activity this near to them, and to where they were so long ago.
    explained_reach: float = 0.15
    trail_s: float = 0.25
    #: The ROIs' sides, in turn, as shares of the sensor's shorter side.
    sides: tuple[float, ...] = (1.0, 0.7, 1.3, 0.7, 0.45)
    #: A place that was searched is as promising as any other after this long.
    longest_wait_s: float = 0.5


@dataclass(frozen=True)
class ViewConfig:
    """One person in one camera: whether they move, and whether the camera is worth asking."""

    joint_reach: float = 0.07
    #: Activity is scaled up for someone whose joints reach fewer blocks than this.
    least_reach_blocks: float = 1.5
    least_activity: float = 0.6
    still_after_s: float = 0.15
    #: So many times longer for someone who is crossing the floor.
    striding_patience: float = 4.0
    #: From this pace across the image, smoothed over this time, someone is on their way.
    least_pace: float = 0.08
    pace_s: float = 1.5
    #: With activity at no more than this share of the joints, a walk has ceased.
    least_stirring: float = 0.25
    #: A walker has gone, not stopped, if their trace's quality is under this and so much less
    #: than it was.
    smeared_quality: float = 4.0
    smeared_by: float = 3.0
    #: The same while there is still activity, as at the edge of what hides them.
    stirring_smeared_by: float = 8.0
    #: Sides a second.
    walking_speed: float = 0.12
    #: How long after someone's last step their traces still show whether they stopped or left.
    traces_last_s: float = 0.8
    #: Someone else hides a joint within the first distance, and their events reach the second.
    body_reach: float = 0.07
    event_reach: float = 0.15
    #: A walker's reach further, with their swinging limbs and their trail.
    passing_reach: float = 0.35
    #: What is seen this near to a person may be only their limb, or their fading trail.
    part_reach: float = 0.6
    #: Each moving person gets two cameras, and up to `most_views` while the ROIs allow.
    most_views: int = 4
    roi_budget: int = 16
    #: A view is tried if its worth is this much, or so many times that of one that it replaces.
    least_worth: float = 0.15
    better_by: float = 1.6
    retry_s: float = 0.05
    #: The side of an ROI at which a view is worth half as much as a very near one, in pixels.
    half_worth_px: float = 50.0
    #: How much of its worth a view loses to another along the same line.
    likeness_loss: float = 0.3
    #: A view that someone is leaving yields to the others after this much doubt.
    leaving_after_s: float = 0.015
    edge: float = 0.03
    near_edge: float = 0.3


@dataclass(frozen=True)
class KalmanConfig:
    """The keypoints' filter. Fitted to simulated and real people."""

    half_moving_activity: float = 0.5
    #: How long a joint keeps its velocity, and how much that and its place wander in a second.
    moving_coast_s: float = 1.2
    still_coast_s: float = 0.02
    moving_speed_noise: float = 1.6
    still_speed_noise: float = 0.0014
    moving_place_noise: float = 0.0012
    #: Sides a second.
    moving_error_growth: float = 0.1
    still_error_growth: float = 0.0025
    #: A keypoint with the usual expected error has the usual noise, at 100 Hz.
    usual_error: float = 0.02
    usual_noise: float = 0.01
    noise_power: float = 1.5
    error_recovery_s: float = 0.035


@dataclass(frozen=True)
class AssociationConfig:
    least_joints: int = 4
    #: A detection is someone else if its trunk is this far from a view's, or from a new view's.
    gate: float = 0.12
    new_view_gate: float = 0.3
    #: It is a rival's if it is so much nearer to that than to the track that asked for it.
    rival_share: float = 0.6
    #: A joint's error grows by this factor where someone else hides it.
    hidden_error_gain: float = 1.0
    #: A detection's quality is its presence, up to the best, less its mean error times a charge.
    best_presence: float = 14.0
    error_charge: float = 120.0
    quality_memory_s: float = 0.05
    usual_quality_rise_s: float = 0.7
    usual_quality_fall_s: float = 2.0
    #: A wide ROI's detection replaces a view if its quality is this much better.
    reframing_quality: float = 4.0
    #: A detection starts a track from this presence.
    least_presence: float = 2.5
    #: A new view is used once its detections have agreed for so long, with a trunk this sure.
    settle_s: float = 0.025
    sure_error: float = 0.08
    #: A view joins a skeleton below the first misfit, and is dropped above the second.
    joining_misfit: float = 0.9
    parting_misfit: float = 1.2
    #: With nobody else about, a misfit is more likely a hard pose.
    lone_parting_misfit: float = 1.8
    #: It goes to another track that it fits better by this much.
    handover_misfit: float = 0.3
    misfit_memory_s: float = 0.15
    #: How far a view's ray may miss a joint through the rig's own faults.
    rig_error_m: float = 0.03
    #: A keypoint's error counts up to this, or an unsure detection would fit anyone.
    largest_error_m: float = 0.08
    covariance_gain: float = 1.0
    #: The same for the logarithm of a person's height, from view to view.
    size_error: float = 0.15
    #: Beside someone else, a view is dropped if this much is hidden, or its quality is poor and
    #: so much worse than another's.
    most_hidden: float = 0.9
    poor_quality: float = 3.0
    worse_quality: float = 5.0
    #: The most misfit that an unusual body height may add.
    odd_height_misfit: float = 0.3
    #: A view is given up after so much doubt. A joint that is hidden or still adds less.
    lost_after_s: float = 0.25
    hidden_doubt: float = 0.25
    still_doubt: float = 0.05
    #: Two views of one camera that are this near for so long are of one person.
    same_person: float = 0.04
    same_person_s: float = 0.2


@dataclass(frozen=True)
class SidesConfig:
    """The evidence that a view has left and right the wrong way round."""

    to_swap: float = 0.35
    kept_s: float = 0.05
    memory_s: float = 1.0
    #: Where the events cannot tell, people more often face a camera than turn their backs on it.
    facing_log_odds: float = 0.8
    facing_width: float = 0.05
    #: The lifter's word counts for less unless its partner view is from this far round.
    lifter_gain: float = 2.0
    narrow_lifter_gain: float = 0.7
    wide_sine: float = 0.3


@dataclass(frozen=True)
class LifeCycleConfig:
    """A sequential probability ratio test."""

    #: A detection adds its presence less the first, within the bounds. Fitted to real recordings
    #: of nobody too.
    neutral_presence: float = 3.5
    confirmed_neutral_presence: float = 0.0
    #: The same for quality, if that adds less.
    neutral_quality: float = -2.0
    confirmed_neutral_quality: float = -6.0
    #: These take its place beside a better view, and where a camera that has this much of the
    #: person in plain view does not see them.
    suspect_quality: float = 7.0
    confirmed_suspect_quality: float = 4.0
    plain_view: float = 0.6
    #: What one of several cameras sees by itself needs at least this to be confirmed.
    unshared_quality: float = 3.5
    #: A track is solid once it has had this quality, or two views.
    solid_quality: float = 7.0
    most_gain: float = 6.0
    most_loss: float = 4.0
    #: A track is confirmed at the first level, reported above zero, and ends at the second.
    confirm: float = 0.5
    end: float = -2.0
    tentative_end: float = -0.15
    most_evidence: float = 2.0
    #: A tentative track's evidence fades, so that nothing is confirmed merely by lasting.
    tentative_memory_s: float = 0.5
    #: Someone who goes still with less evidence than this, or at the edge, loses it at this rate.
    least_to_hold: float = 0.8
    unheld_loss: float = 1.5
    #: The rates while no camera has the person: in view, and outside all views.
    coasting_loss: float = 2.0
    outside_loss: float = 10.0
    least_inside: float = 0.3
    #: No detection counts for longer than this.
    longest_detection_s: float = 0.05
    #: A new track this near to someone whom a camera has lost may be that person.
    lost_reach: float = 0.35
    lost_reach_a_second: float = 0.5
    lost_log_size: float = 0.6
    #: Two people's trunks cannot be this near.
    same_place_m: float = 0.2
    #: The same for someone whose distance only one camera tells.
    lone_same_place_m: float = 0.4


@dataclass(frozen=True)
class LiftingConfig:
    #: Without a partner, a correction rests only on what simulated bodies look like.
    lone_correction: float = 0.4
    #: Someone who leaves a view seems to linger at its edge.
    leaving_lag: float = 2.0
    #: A view keeps its partner until another is this much better.
    partner_better_by: float = 1.5


@dataclass(frozen=True)
class FusionConfig:
    #: How much people's heights vary, as a share.
    height_spread: float = 0.06
    #: On the lifter's own errors.
    across_gain: float = 0.85
    along_gain: float = 1.3
    #: The error of a distance that is judged by the person's size: a share, and more for each
    #: metre of the view's usual error.
    size_error: float = 0.06
    size_error_a_metre: float = 2.6
    #: The joints share more of their errors, the larger those are.
    middle_variance_gain: float = 0.02
    shared_error_m: float = 0.2
    middle_depth_m: float = 0.02
    #: With three views or more, one that misses by so much has half its weight: the middle in
    #: metres, and a joint in χ².
    outlier_m: float = 0.08
    outlier_chi_squared: float = 3.0
    height_independent_s: float = 0.2
    #: In m² a second.
    height_wander: float = 1e-4
    #: The height is learnt only from views that agree within this share of it.
    height_agreement: float = 0.1
    longest_smoothing_s: float = 0.38
    half_smoothing_m: float = 0.17
    trend_gain: float = 0.4
    bone_slack_m: float = 0.012
    bone_memory_s: float = 14.0


@dataclass(frozen=True)
class StalenessConfig:
    """A view that sees nothing new, while another sees the person move, shows the past."""

    dark_freshness: float = 0.2
    drift_gain: float = 1.5
    forgotten_s: float = 0.08
    #: Up to the first drift it is still a partner, and beyond the second it is dropped.
    trusted_m: float = 0.05
    largest_m: float = 0.5


@dataclass(frozen=True)
class MotionConfig:
    velocity_s: float = 0.03
    #: The jump that a change of views would cause is spread over this time.
    handover_s: float = 0.08
    #: What several views knew is worth keeping for longer, once only one is left.
    lone_handover_s: float = 0.5
    #: While no camera has the person: how long they keep their speed, and how their error grows.
    coast_s: float = 1.5
    coasting_error_m_a_second: float = 0.5
    #: From this speed a trunk is moving, however few events it fires.
    walking_m_a_second: float = 0.3


@dataclass(frozen=True)
class FloorConfig:
    memory_s: float = 5.0
    least_s: float = 0.1
    usual_error_m: float = 0.03
    least_scatter_m: float = 0.01
    #: If people's bodies point along `up` with a smaller cosine, it is not up.
    upright_cosine: float = 0.96
    size_error: float = 0.025
    off_the_floor_m: float = 0.4


@dataclass(frozen=True)
class MonitorConfig:
    """The calibration monitor. A misfit is the mean of log(1 + χ²/3) over the joints."""

    sample_every_s: float = 0.1
    retry_s: float = 0.02
    samples_a_verdict: int = 20
    samples_between_verdicts: int = 5
    samples_on_trial: int = 100
    #: A further 1 is added if the lines of sight to the trunk miss by so many body heights.
    plain_miss: float = 0.2
    #: Under this misfit of tracking's own, a pair that has been verified is not sampled.
    plainly_fits: float = 0.6
    fits: float = 0.45
    fits_well: float = 0.55
    may_fit: float = 1.3
    does_not_fit: float = 1.6
    clearly_better: float = 0.25
    beaten_share: float = 0.55
    distance_error: float = 0.04
    #: In body heights: a view that expects larger errors is guessing, and says nothing of the rig.
    guessing: float = 0.04
    #: From here on, a view errs more than it expects to, so a misfit must be larger to count.
    unsure: float = 0.022
    #: The least difference of parallax that keypoints can tell, in body heights.
    least_parallax: float = 0.015
    #: Two views are of one person if their movements have this concordance.
    same_person_likeness: float = 0.45
    #: Or if they fit this well, with the cameras either way round and the rig at any scale.
    same_person_misfit: float = 0.3
    #: A camera should see someone who has this share of their joints in its view.
    plain_view: float = 0.6
    misfit_confidence: float = 0.5


@dataclass(frozen=True)
class UpConfig:
    """The search for up. A turn's score is its presence, less its expected error times a gain."""

    error_gain: float = 70.0
    #: Added to the score of the turn that the rig suggests.
    usual_bonus: float = 2.5
    least_presence: float = 3.0
    #: A sweep counts fully if its best score is this, and never less than the least weight.
    clear_score: float = 8.0
    least_weight: float = 0.3
    #: A turn is taken when its summed scores lead by the first, and is sure at the second.
    lead: float = 15.0
    sure_lead: float = 100.0
    #: Nobody is confirmed until a turn is taken, or for so many sweeps.
    most_first_sweeps: int = 12
    #: So many may follow one another, when they favour another turn.
    burst: int = 4
    sweep_every_s: float = 0.2
    sure_sweep_every_s: float = 5.0
    #: A body whose head is this share of its height from its feet is straight, and points up.
    straight_share: float = 0.88
    measure_every_s: float = 0.05
    least_standing_s: float = 0.2
    #: Within this angle, a camera is upright, or agrees with an axis of the world.
    upright_deg: float = 20.0


@dataclass(frozen=True)
class TrackerConfig:
    denoise: DenoiseConfig = DenoiseConfig()
    activity: ActivityConfig = ActivityConfig()
    roi: RoiConfig = RoiConfig()
    search: SearchConfig = SearchConfig()
    views: ViewConfig = ViewConfig()
    kalman: KalmanConfig = KalmanConfig()
    association: AssociationConfig = AssociationConfig()
    sides: SidesConfig = SidesConfig()
    life_cycle: LifeCycleConfig = LifeCycleConfig()
    lifting: LiftingConfig = LiftingConfig()
    fusion: FusionConfig = FusionConfig()
    staleness: StalenessConfig = StalenessConfig()
    motion: MotionConfig = MotionConfig()
    floor: FloorConfig = FloorConfig()
    monitor: MonitorConfig = MonitorConfig()
    up: UpConfig = UpConfig()

    @cached_property
    def record(self) -> Any:
        """The same, as compiled code reads it. Other values need no compiling."""
        return as_record(self)


def as_record(config: Any) -> Any:
    values = {field.name: getattr(config, field.name) for field in fields(config)}
    kinds = {field.name: np.int64 if field.type is int else np.float64 for field in fields(config)}
    parts = {
        name: as_record(value) if is_dataclass(value) else np.array(value, kinds[name])
        for name, value in values.items()
    }
    layout = [(name, part.dtype, part.shape) for name, part in parts.items()]
    return np.array([tuple(parts.values())], layout)[0]
