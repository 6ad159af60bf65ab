"""The compiled rules that tell a stray event from a gap, a wrap or a reset of the clock.

An event whose time jumps is held back until those after it show whether the clock went with it.
Each verdict depends on the order of the events alone, so packets make no difference.
"""

import numpy as np

from evpose._util.compiler import register_jitable
from evpose._util.jit import Record, kernel
from evpose.events import (
    FAULT_ALLOWANCE,
    LATEST_EVENT_US,
    MAX_TIME_US,
    OFF_SENSOR_WEIGHT,
    is_malformed,
)

#: Time that moves by more than this at once is a stray, a gap or a reset, and not disorder.
CLOCK_STEP_US = 100_000
#: The time of a camera that has told nothing yet.
UNHEARD = -MAX_TIME_US

# A jump stands once so many events follow it. A step of the clock must also last longer than a
# wrong time word does, which in EVT3 is 4,096 µs.
WITNESSES, _LASTING_US, _MOST_HELD = 16, 10_000, 1 << 17
# A pause of so many mean intervals between events is a jump.
_UNUSUAL_PAUSE = 50
# The longest silence that is believed without witnesses, or across a wrap.
_LONGEST_SILENCE_US = 120_000_000
_WRAP_US = 1 << 32
# A thousand years. Times beyond it are in another unit, which a later check names.
_LATEST_DATE_US = 1 << 55
# Good events excuse later strays, but only so many of them.
_MOST_CREDIT = 1_000_000

KEEP, DROP, HOLD, RESET, REFUSE = range(5)

STATE_DTYPE = np.dtype(
    [
        (name, "i8")
        for name in (
            "width",
            "height",
            "offset",  # from the sensor's clock to the one that goes on through wraps and resets
            "newest",  # the time of the last event that was kept
            "promised",  # nothing more comes before this
            "began",  # `newest` less the time for which events have been flowing
            "pause",  # the last one that was longer than LATEST_EVENT_US
            "kept",
            "dropped",
            "credit",  # good events less weighted strays
            "slack",  # how long a silence at a reset may have been
            *("stray_t", "stray_x", "stray_y", "stray_p", "stray_at"),
        )
    ]
)


@register_jitable
def unwrapped(t_us: int, near_us: int, offset_us: int) -> int:
    """A time with the offset in it, moved across a wrap of 32 bits if that brings it near."""
    if -CLOCK_STEP_US <= t_us + _WRAP_US - near_us <= _LONGEST_SILENCE_US:
        return t_us + _WRAP_US
    if offset_us >= _WRAP_US and abs(t_us - _WRAP_US - near_us) <= CLOCK_STEP_US:
        return t_us - _WRAP_US
    return t_us


@kernel
def sift(
    events: np.ndarray,
    out: np.ndarray,
    states: np.ndarray,
    promised_us: int,
    vouched_us: int,
    ended: bool,
) -> tuple[int, int, int, int, int]:
    """Why it stopped, the events read and written, the time reached, and the offset."""
    state = states[0]
    state.promised = promised_us
    if not state.kept:
        state.newest = promised_us
    outcome = read = written = 0
    while outcome == KEEP and read < len(events):
        count = _copy_steady(events[read:], out[written:], state)
        if not count:
            outcome, count = _judge(events[read:], state, vouched_us, ended)
            if outcome == DROP:
                outcome = _drop(events[read], count, state)
                read += count
                continue
            if outcome != KEEP:
                break
            out[written] = events[read]
            out[written].t = _advance(events[read].t, state)
        read, written = read + count, written + count
        state.kept += count
        state.credit = min(state.credit + count, _MOST_CREDIT)
    return outcome, read, written, max(state.newest, state.promised), state.offset


@kernel
def _copy_steady(events: np.ndarray, out: np.ndarray, state: Record) -> int:
    """Copy up to the first doubtful event. One that is a little late takes the time before it."""
    if not state.kept or state.newest < state.promised:
        return 0
    width, height, offset, newest = state.width, state.height, state.offset, state.newest
    count = len(events)
    for index in range(len(events)):
        event = events[index]
        t = event.t + offset
        if is_malformed(event, width, height) or (
            np.uint64(t - newest + LATEST_EVENT_US) > np.uint64(2 * LATEST_EVENT_US)
        ):
            count = index
            break
        newest = max(newest, t)
        out[index] = event
        out[index].t = newest
    state.newest = newest
    return count


@kernel
def _time_of(sensor_us: int, state: Record) -> int:
    return unwrapped(sensor_us + state.offset, max(state.newest, state.promised), state.offset)


@kernel
def _is_unusable(event: Record, state: Record) -> bool:
    return is_malformed(event, state.width, state.height) or not UNHEARD < event.t < MAX_TIME_US


@kernel
def _advance(sensor_us: int, state: Record) -> int:
    t = _time_of(sensor_us, state)
    state.offset = t - sensor_us
    t = max(t, state.newest, state.promised)
    if state.kept:
        state.pause = t - state.newest
        state.began += max(state.pause - CLOCK_STEP_US, 0)
    else:
        state.pause, state.began = 0, t
    state.newest = t
    return t


@kernel
def _drop(event: Record, count: int, state: Record) -> int:
    state.stray_t, state.stray_x, state.stray_y, state.stray_p = event.t, event.x, event.y, event.p
    state.stray_at = UNHEARD
    if state.newest != UNHEARD:
        state.stray_at = max(state.newest, state.promised) - state.offset
    state.dropped += count
    state.credit -= OFF_SENSOR_WEIGHT if _is_unusable(event, state) else count
    # No sensor gives a polarity over 1, so that is never a glitch.
    return REFUSE if event.p > 1 or state.credit < -FAULT_ALLOWANCE else KEEP


@kernel
def _judge(events: np.ndarray, state: Record, vouched_us: int, ended: bool) -> tuple[int, int]:
    """The verdict on the first event, and how many events it is for."""
    if _is_unusable(events[0], state):
        return DROP, 1
    if state.newest == UNHEARD:
        return _judge_start(events, state, vouched_us, ended)
    t = _time_of(events[0].t, state)
    if state.newest - CLOCK_STEP_US <= t < max(state.newest, state.promised) - LATEST_EVENT_US:
        return DROP, 1
    usual_us = CLOCK_STEP_US
    if state.kept >= WITNESSES:
        usual_us = min(_UNUSUAL_PAUSE * (state.newest - state.began) // state.kept, usual_us)
    if -LATEST_EVENT_US <= t - state.newest <= max(usual_us, LATEST_EVENT_US):
        return KEEP, 1
    return _judge_jump(events, state, vouched_us, ended)


@kernel
def _judge_jump(events: np.ndarray, state: Record, vouched_us: int, ended: bool) -> tuple[int, int]:
    first = previous = _time_of(events[0].t, state)
    jump, old_clock = first - state.newest, state.newest - LATEST_EVENT_US
    lasting_us = _LASTING_US if abs(jump) > CLOCK_STEP_US else 0
    support = followers = others = first_other = 0
    for index in range(1, len(events)):
        usable = not _is_unusable(events[index], state)
        t = _time_of(events[index].t, state)
        follows = usable and t >= first - LATEST_EVENT_US
        if usable and t >= old_clock and (jump < 0 or not follows):
            return DROP, index
        if follows:
            # Random times rise only as often as they fall.
            support += 1 if t >= previous - LATEST_EVENT_US else -2
            followers, previous = followers + 1, t
        else:
            others, first_other = others + 1, first_other or index
        if others - followers >= WITNESSES:
            return DROP, first_other
        full = index >= _MOST_HELD
        if support >= WITNESSES and previous - first >= (int(jump < 0) if full else lasting_us):
            if jump > 0:
                return KEEP, 1
            interval_us = max((state.newest - state.began) // max(state.kept, 1), 1)
            state.slack = _UNUSUAL_PAUSE * max(interval_us, (previous - first) // followers)
            return RESET, 0
        if full:
            return DROP, index
    if jump > 0 and first <= vouched_us:
        return KEEP, 1
    if not ended:
        return HOLD, 0
    # At the very end, a silence is believed if there are others like it.
    spread_us = previous - first if support > 2 and previous - first < _LONGEST_SILENCE_US else 0
    alike_us = 4 * max(state.pause, spread_us) if state.kept > 1 else _LONGEST_SILENCE_US
    if 0 < jump <= min(max(alike_us, CLOCK_STEP_US), _LONGEST_SILENCE_US):
        return KEEP, 1
    return DROP, len(events)


@kernel
def _judge_start(
    events: np.ndarray, state: Record, vouched_us: int, ended: bool
) -> tuple[int, int]:
    """With no clock to go by, the first event stands if the next ones keep it company.

    A pause after it is no fault if the events beyond the pause are sparse as well.
    """
    first = newest = last_ahead = events[0].t
    company, ahead, behind, first_other = 1, 0, 0, 0
    pause_us, pauses = MAX_TIME_US, 0
    for index in range(1, len(events)):
        usable = not _is_unusable(events[index], state)
        t = unwrapped(events[index].t, newest, 0) if usable else UNHEARD
        if usable and -LATEST_EVENT_US <= t - newest <= CLOCK_STEP_US:
            company, newest = company + 1, max(newest, t)
        elif t > newest:
            pause_us = min(pause_us, t - newest)
            pauses += ahead > 0 and t - last_ahead >= pause_us // _UNUSUAL_PAUSE
            ahead, last_ahead, first_other = ahead + 1, t, first_other or index
        else:
            behind, first_other = behind + 1, first_other or index
        if newest - first >= (1 if company > WITNESSES else _LASTING_US) or index >= _MOST_HELD:
            return KEEP, 1
        if behind >= max(WITNESSES, company):
            return DROP, first_other
        if ahead >= max(WITNESSES, company):
            return (KEEP, 1) if 2 * pauses >= ahead else (DROP, first_other)
    if ended:
        lonely = behind > company or (ahead > company and 2 * pauses < ahead - 1)
    elif vouched_us == UNHEARD or (first > vouched_us + CLOCK_STEP_US and not behind):
        return HOLD, 0
    elif ahead and pause_us <= vouched_us - newest:
        pauses += vouched_us - last_ahead >= pause_us // _UNUSUAL_PAUSE
        lonely = 2 * pauses < ahead
    else:
        long_ago = first + _LONGEST_SILENCE_US < vouched_us < _LATEST_DATE_US
        lonely = first > vouched_us + CLOCK_STEP_US or (long_ago and company <= WITNESSES)
    return (DROP, first_other or len(events)) if lonely else (KEEP, 1)
