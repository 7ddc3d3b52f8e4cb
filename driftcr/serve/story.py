"""A firing alarm in words: what moved, since when, whether to believe it, and where it is going."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from driftcr.serve.causes import MovedField, leading
from driftcr.serve.episodes import Episode
from driftcr.serve.scene import Scene, Share, prominence
from driftcr.serve.wording import by_what, count, duration, field_change, percent, quoted, when

# A move counts as reversed, or as grown, once it has changed by this part of its size.
_NOTABLE = 0.25
# It is over once no more than this part of it is sure to be left.
_SETTLED = 0.1
# As in the alert rules.
_NOTABLE_REJECTS = 0.01
_NOTABLE_UNKNOWN = 0.01


class Fact(NamedTuple):
    """`segment`, if any, is linked before the text."""

    label: str
    text: str
    segment: str | None = None


@dataclass(frozen=True)
class Status:
    """One finding. The first of a list is the headline. A story says which segment it is about."""

    level: Literal["ok", "wait", "warn", "alarm"]
    title: str
    detail: str
    facts: tuple[Fact, ...] = ()
    segment: str | None = None


def stories(scene: Scene) -> list[Status]:
    """The segment's own alarms; and for the whole stream, those of its worst segment."""
    found = _own_stories(scene)
    if affected := [segment for segment in scene.segments if segment.firing]:
        worst = _own_stories(affected[0])[0]
        title = f"Alarms in {count(len(affected), 'segment')}"
        found.append(replace(worst, title=title, facts=() if found else worst.facts))
    return found


def why_doubted(scene: Scene) -> str:
    estimate = scene.view.estimate
    causes = [f"{_field(field)}." for field in scene.fields if field.changes][:1]
    left_out = estimate.rejected / (estimate.events + estimate.rejected) if estimate else 0
    if left_out >= _NOTABLE_REJECTS:
        causes.insert(0, f"{percent(left_out)} of the window's events were rejected or late.")
    elif estimate and estimate.unknown_lower > _NOTABLE_UNKNOWN:
        causes.insert(0, f"{percent(estimate.unknown)} of events resemble no known class.")
    else:
        causes.insert(0, "Events differ from the labelled rows, so the shares may be off.")
    return " ".join(causes)


def _own_stories(scene: Scene) -> list[Status]:
    found = []
    plain = [episode for episode in scene.firing if episode.began.figure is None]
    for shift in (True, False):
        episodes = [
            episode
            for episode in plain
            if episode.began.class_name is not None and (episode.began.kind == "shift") == shift
        ]
        if episodes:
            found.append(_class_story(scene, episodes))
    misfits = [_misfit_story(scene, s) for s in plain if s.began.class_name is None]
    for episode in (each for each in scene.firing if each.began.figure):
        if episode.began.kind == "unknown" and not any(field.changes for field in scene.fields):
            # With no field to blame, a new class is the likelier cause of a misfit.
            misfits.insert(0, _unknown_story(scene, episode))
        else:
            found.append(_figure_story(scene, episode))
    # A broken field is the likelier cause of a shift that is not trusted.
    return misfits + found if scene.trusted is False else found + misfits


def _class_story(scene: Scene, episodes: list[Episode]) -> Status:
    episode = max(episodes, key=lambda episode: prominence(_share(scene, episode)))
    began, share = episode.began, _share(scene, episode)
    name, now = quoted(began.class_name), percent(share.ratio)
    if began.kind == "shift":
        title = "The mix has shifted"
        detail = f"{name} went from {percent(share.baseline)} to {now}."
    else:
        title = "A share is past its limit"
        detail = f"{name} is at {now}, and its limit is {percent(began.baseline)}."
    facts = [
        Fact("Since", when(began.time, episode.began_s, scene.now_s)),
        Fact("Trend", _so_far(scene, _trend(episode, share))),
        Fact("Trust", _trust(scene, share)),
        *_where(scene, episode),
        _measured(scene, share),
    ]
    if began.by_labels:
        seen = f"Only they show this shift: {percent(began.newest)} in the newest labelled events."
        facts.append(Fact("Labels", seen))
    # Of two classes, the other's move goes without saying.
    if len(episodes) > 1 and (len(scene.shares) > 2 or began.kind != "shift"):
        others = [_share(scene, other) for other in episodes if other is not episode]
        others.sort(key=prominence, reverse=True)
        listed = [f"{quoted(other.name)} at {percent(other.ratio)}" for other in others]
        more = [f"{len(others) - 2:,} more"] if len(others) > 2 else []
        facts.append(Fact("Also", ", ".join(listed[:2] + more)))
    return Status("alarm", title, detail, (*facts, *_examples(episode)), scene.name)


def _figure_story(scene: Scene, episode: Episode) -> Status:
    began = episode.began
    if began.figure == "unknown":
        return _unknown_story(scene, episode)
    what = (
        began.figure
        if began.class_name is None
        else f"{began.figure} of {quoted(began.class_name)}"
    )
    usual = "its limit is" if began.limit else "it is usually"
    detail = f"It was {began.estimate:.3g} when the alarm fired, and {usual} {began.baseline:.3g}."
    facts = (Fact("Since", when(began.time, episode.began_s, scene.now_s)), *_examples(episode))
    return Status("alarm", f"The {what} has moved", detail, facts, scene.name)


def _unknown_story(scene: Scene, episode: Episode) -> Status:
    began, now = episode.began, scene.view.estimate
    figures = began.estimate, began.lower, began.upper
    share, lower, upper = (now.unknown, now.unknown_lower, now.unknown_upper) if now else figures
    usual = "The limit is" if began.limit else "Usually that is"
    detail = f"{percent(share)} of events resemble no class. {usual} {percent(began.baseline)}."
    facts = [
        Fact("Since", when(began.time, episode.began_s, scene.now_s)),
        Fact("Range", f"{percent(lower)} to {percent(upper)} (95% interval)."),
        Fact("Impact", "They are counted in the classes that they come nearest to."),
        Fact("Next", "Unless a field has broken, label some of them and fit again."),
        *_examples(episode),
    ]
    return Status("alarm", "Events of no known class", detail, tuple(facts), scene.name)


def _share(scene: Scene, episode: Episode) -> Share:
    """Where nothing newer is known, the alarm's own figures."""
    began = episode.began
    assert began.class_name is not None
    share = scene.shares.get(began.class_name)
    if share is None or share.ratio is None:
        figures = began.estimate, began.lower, began.upper
        return Share(began.class_name, *figures, None, began.baseline, firing=True)
    return share if share.baseline is not None else replace(share, baseline=began.baseline)


def _measured(scene: Scene, share: Share) -> Fact:
    settings, newest = scene.snapshot.settings, scene.newest
    window = duration(settings.window, settings.timed)
    text = f"{percent(share.lower)} to {percent(share.upper)} (95% interval)"
    if newest is None:
        return Fact("Range", f"{text} when the alarm fired.")
    span = duration(newest.length or settings.window, settings.timed)
    if scene.stale:
        text += f" in the {span} up to {when(newest.time, newest.seen_s, scene.now_s)}"
    else:
        text += f" in the last {span}"
    if newest.length and share.window is not None:
        text += f". The whole window of {window} reads {percent(share.window)}"
    return Fact("Range", f"{text}.")


def _trend(episode: Episode, share: Share) -> str:
    began, sign = episode.began, episode.direction
    normal = began.baseline if began.kind != "shift" or share.baseline is None else share.baseline
    if share.ratio is None or share.lower is None or share.upper is None:
        return "Not known."
    # As distances from normal, in the direction of the alarm.
    near, far = sorted(sign * (end - normal) for end in (share.lower, share.upper))
    peak = sign * ((began.estimate if episode.peak is None else episode.peak) - normal)
    furthest = f"It reached {percent(normal + sign * peak)}"
    if far < (1 - _NOTABLE) * peak:
        if near <= _SETTLED * peak:
            where = "to normal" if began.limit is None else "at the limit or within it"
            return f"Back {where}, so the alarm should clear soon. {furthest}."
        return f"Coming back. {furthest}."
    onset = sign * (began.newest - normal) + (far - near)
    if near > (1 + _NOTABLE) * onset:
        return f"Not coming back. It was at {percent(began.newest)} when the alarm fired."
    return "Not coming back." if near > 0 else "Too uncertain to tell."


def _so_far(scene: Scene, trend: str) -> str:
    if scene.stale and not scene.snapshot.health.catching_up:
        return f"{trend} Few or no events have come since."
    return trend


def _trust(scene: Scene, share: Share) -> str:
    if scene.trusted is None:
        return "Not known: there is no estimate."
    if not scene.trusted:
        return f"Not trusted. {why_doubted(scene)}"
    if share.name in scene.too_wide:
        return "The events fit the reference, but the interval is too wide to be of use."
    return "Trusted: the events fit the reference."


def _where(scene: Scene, episode: Episode) -> list[Fact]:
    """In parts of the move, since these shares are of whole windows and the headline's is not."""
    parts = scene.contributions(episode)
    total = sum(part.total for part in parts)
    facts = [
        Fact(
            "From", f"{min(part.total / total, 1):.0%} of the move, {by_what(part)}.", part.segment
        )
        for part in leading(parts)[:2]
    ]
    return facts or [Fact("From", "No segment stands out.")] * bool(parts)


def _misfit_story(scene: Scene, episode: Episode) -> Status:
    changed = [field for field in scene.fields if field.changes]
    detail = "Something other than the mix has changed."
    if changed:
        detail = f"{_field(changed[0])}."
    elif scene.fields:
        detail += f" {quoted(scene.fields[0].name)} has moved most."
    estimate = scene.view.estimate
    if scene.field_recovered:
        trend = "Coming back: that field is normal in the newest events."
    elif estimate and episode.peak and estimate.misfit < (1 - _NOTABLE) ** 2 * episode.peak:
        trend = "Coming back: the misfit has fallen from its peak."
    else:
        trend = "Not coming back."
    trust = "The shares are still trusted." if scene.trusted else "The shares are not trusted."
    facts = [
        Fact("Since", when(episode.began.time, episode.began_s, scene.now_s)),
        Fact("Trend", _so_far(scene, trend)),
        Fact("Trust", trust),
        *(Fact("Also", f"{_field(field)}.") for field in changed[1:3]),
        *_examples(episode),
    ]
    return Status("alarm", "Events no longer fit the reference", detail, tuple(facts), scene.name)


def _field(field: MovedField) -> str:
    return f"{quoted(field.name)}: {'; '.join(map(field_change, field.changes))}"


def _examples(episode: Episode) -> list[Fact]:
    return [Fact("Examples", ", ".join(episode.examples))] if episode.examples else []
