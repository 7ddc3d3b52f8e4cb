"""What the first screen says when something is wrong with the labels, or by them."""

from driftcr.labels.live_audit import BIASED, about_new_classes
from driftcr.serve.scene import Scene
from driftcr.serve.story import Status
from driftcr.serve.wording import ago, count, distance, percent

# As in the alert rules.
_SHORTEST_SILENCE_S, _LONGEST_SILENCE_S = 3600, 3 * 86400
_LOW_COVERAGE, _SMALL_ERROR, _FEWEST_PERIODS = 0.6, 0.02, 10
_RARE_NEW_CLASS = 0.01


def label_status(scene: Scene, now_s: float | None = None) -> list[Status]:
    snapshot = scene.snapshot
    labels, source = snapshot.stream.labels, snapshot.health.labels
    if labels is None:
        return []
    findings = []
    if source and not source.source_up:
        problem = (source.source_problem or "No answer yet").rstrip(".")
        findings.append(Status("warn", "The labels cannot be read", f"{problem}."))
    elif source and now_s is not None:
        usual_s = labels.delay / 1e6 if labels.delay and snapshot.settings.timed else float("inf")
        if now_s - source.last_label_s > min(
            max(2 * usual_s, _SHORTEST_SILENCE_S), _LONGEST_SILENCE_S
        ):
            detail = f"None since {ago(source.last_label_s, now_s)}, so the intervals are widening."
            findings.append(Status("warn", "Labels have stopped", detail))
    audit = labels.audits.get(scene.name)
    if audit and audit.biased:
        findings.append(Status("warn", "The labels are biased", BIASED))
    elif audit and audit.periods >= _FEWEST_PERIODS:
        assert audit.coverage is not None and audit.error is not None  # noqa: PT018
        if audit.coverage < _LOW_COVERAGE and audit.error > _SMALL_ERROR:
            detail = (
                f"In {count(audit.recent, 'labelled window')} they were off by "
                f"{distance(audit.error)}, and {percent(audit.coverage)} of their intervals held."
            )
            findings.append(Status("warn", "The labels contradict past estimates", detail))
    if sum(labels.new_classes.values()) > _RARE_NEW_CLASS * labels.outcomes["learned"]:
        detail = about_new_classes(labels.new_classes, snapshot.reference.classes)
        findings.append(Status("warn", "Labels name a new class", detail))
    return findings
