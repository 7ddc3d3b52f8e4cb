"""What a replay says of the labels that it learned from."""

from driftcr.cli.terminal import points, say, warn
from driftcr.daemon.past_labels import PastLabels
from driftcr.labels.live_audit import BIASED, RECENT_PERIODS, about_new_classes
from driftcr.serve.snapshot import Snapshot


def say_learning(snapshot: Snapshot, labels: PastLabels | None) -> None:
    view = snapshot.stream.labels
    if view is None:
        return
    audit = view.audits.get(snapshot.whole.name)
    say()
    say(f"Learned from {view.outcomes['learned']:,} labels, each after its delay.")
    if audit and audit.error is not None and audit.unaided_error is not None:
        say(
            f"  Error in the last {min(audit.periods, RECENT_PERIODS)} labelled windows: "
            f"{points(audit.error)} points, and {points(audit.unaided_error)} without labels."
        )
    if audit and audit.biased:
        warn(BIASED)
    elif not (audit and audit.correcting):
        warn("No estimate was corrected: too few labels were due by the end of the file.")
    if view.new_classes:
        warn(about_new_classes(view.new_classes, snapshot.reference.classes))
    if labels and labels.unmatched:
        warn(f"{labels.unmatched:,} of the labels have an id that no event had.")
    for reason, count in labels.rejects.totals.items() if labels else ():
        assert labels is not None
        warn(f"{count:,} labels were rejected as {reason}. First: {labels.rejects.first[reason]}")
