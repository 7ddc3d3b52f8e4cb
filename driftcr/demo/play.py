"""Running the demo, and showing it in the terminal."""

import signal
import sys
from bisect import bisect_left
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.bar import Bar
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text
from threadpoolctl import threadpool_limits

from driftcr.config.options import DEFAULT_ADDRESS
from driftcr.daemon.clock import Clock
from driftcr.daemon.intake import EventIntake
from driftcr.daemon.late_labels import LateLabels
from driftcr.daemon.loop import Loop
from driftcr.daemon.service import Daemon, serve
from driftcr.data.matching import JoinRule
from driftcr.demo.rows import HIDDEN_SHARE, SHIFTED_SHARE, USUAL_SHARE, DemoRows
from driftcr.demo.source import (
    HIDDEN_FROM,
    LABEL_DELAY,
    PANE,
    STRETCH,
    WINDOW,
    DemoLabels,
    DemoSource,
)
from driftcr.errors import InputError
from driftcr.fitting.fit import fit
from driftcr.io.decode import Decoder
from driftcr.io.label_records import IdLabelDecoder, LabelFields
from driftcr.io.records import RecordOptions
from driftcr.monitor.view import StreamView
from driftcr.serve.http import Server
from driftcr.stream.settings import Settings
from driftcr.stream.view import SegmentView

_WATCHED = "anomaly"
# Without a terminal to redraw, a line is printed this often.
_LINE_EVERY_EVENTS = 2_500
# The acts: a shift; a hidden fault, with no label yet; and the same with labels.
_SHIFT, _HIDDEN, _LABELLED = range(3)
_ACTS_END = HIDDEN_FROM, HIDDEN_FROM + LABEL_DELAY

# The true and the estimated share at the end of each act.
_Seen = dict[int, tuple[float, float]]


def play(address: tuple[str, int], *, keep_going: bool) -> None:
    with TemporaryDirectory(prefix="driftcr-") as folder:
        _play(address, Path(folder), keep_going)


def _play(address: tuple[str, int], folder: Path, keep_going: bool) -> None:
    print("Fitting a reference on labelled rows of NASA's Shuttle data...", file=sys.stderr)
    rows, clock = DemoRows(), Clock()
    reference = fit(*rows.reference_rows())
    settings = Settings.resolve(pane=PANE, window=WINDOW, warm_up=2 * WINDOW, learns=True)
    source = DemoSource(rows, clock, endless=keep_going)
    intake = EventIntake(Decoder(reference.schema, id="id"), settings)
    loop = Loop(reference, settings, source, lambda _: intake, clock)
    decoder = IdLabelDecoder(RecordOptions(), LabelFields("id", "label"))
    rule = JoinRule(timed=settings.timed, dated=False)
    loop.labels = LateLabels(loop, DemoLabels(source), lambda _: decoder, rule, folder, clock)
    daemon = Daemon("demo", loop, None, clock, lambda: reference)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: daemon.stop())
    console = Console(highlight=False, soft_wrap=True)
    with _listen(daemon, address) as server, threadpool_limits(1):
        console.print(
            f"Streaming other rows, without their labels. After {STRETCH:,} events, anomalies go "
            f"from {USUAL_SHARE:.0%} to {SHIFTED_SHARE:.0%}.\n"
            f"  Page:    {server.url}/\n  Metrics: {server.url}/metrics\n",
            markup=False,
        )
        seen = _watch(console, daemon, loop, source)
    console.print(_summary(daemon, seen), markup=False)


def _listen(daemon: Daemon, address: tuple[str, int]) -> Server:
    """A real daemon may have the default port; any free one will do then."""
    try:
        return serve(daemon, *address)
    except InputError:
        if address != DEFAULT_ADDRESS:
            raise
        return serve(daemon, address[0], 0)


def _watch(console: Console, daemon: Daemon, loop: Loop, source: DemoSource) -> _Seen:
    seen: _Seen = {}

    def after_turn() -> None:
        # The demo is too quick to wait a second for each batch of labels.
        loop.settle()
        view, truth = loop.tracker.view(), source.true_shares()
        if console.is_terminal:
            live.update(_panel(view, truth))
        elif source.sent % _LINE_EVERY_EVENTS == 0:
            console.print(_line(view, truth), markup=False)
        if (estimate := view.whole.estimate) is not None:
            act = bisect_left(_ACTS_END, source.sent)
            seen[act] = truth.get(_WATCHED, 0), estimate.ratios[_WATCHED]
        if source.sent == HIDDEN_FROM:
            console.print(
                f"\nNow {HIDDEN_SHARE:.0%} of the rows that look normal are anomalies too, which "
                f"no field shows.\nTheir labels follow, {LABEL_DELAY:,} events late.\n"
            )

    with Live(console=console, refresh_per_second=8, auto_refresh=console.is_terminal) as live:
        daemon.run(after_turn=after_turn)
    return seen


def _alarm_state(whole: SegmentView) -> Text:
    if any(whole.shift_alarms.values()):
        return Text("SHIFT ALARM", "bold red")
    if whole.warming_up:
        return Text("learning the baseline", "yellow")
    return Text("no alarm", "green")


def _line(view: StreamView, truth: Mapping[str, float]) -> str:
    whole = view.whole
    estimated = "none yet" if whole.estimate is None else f"{whole.estimate.ratios[_WATCHED]:5.1%}"
    return (
        f"{view.events:>7,} events   {_WATCHED}: true {truth.get(_WATCHED, 0):5.1%}, "
        f"estimated {estimated}   {_alarm_state(whole)}"
    )


def _panel(view: StreamView, truth: Mapping[str, float]) -> Group:
    whole = view.whole
    table = Table("class", box=None)
    for heading in ("true", "estimated", "95% interval", "baseline", ""):
        table.add_column(heading, justify="right")
    if (estimate := whole.estimate) is not None:
        for name, share in estimate.ratios.items():
            table.add_row(
                name,
                f"{truth.get(name, 0):.1%}",
                f"{share:.1%}",
                f"{estimate.lower[name]:.1%} to {estimate.upper[name]:.1%}",
                f"{whole.baseline[name]:.1%}" if whole.baseline else "",
                Bar(1, 0, share, width=20, color="red" if whole.shift_alarms.get(name) else "cyan"),
            )
    return Group(table, Text.assemble(f"\n {view.events:,} events: ", _alarm_state(whole)))


def _summary(daemon: Daemon, seen: _Seen) -> str:
    lines = ["", "Summary"]
    if _SHIFT in seen:
        true, estimated = seen[_SHIFT]
        lines.append(
            f"  Anomalies in a window of {WINDOW:,} events: true {true:.1%}, "
            f"estimated {estimated:.1%}."
        )
    alarms = [episode.began for episode in daemon.history.past().episodes]
    times = [a.time for a in alarms if a.class_name == _WATCHED and isinstance(a.time, int)]
    caught = [time - STRETCH for time in times if time > STRETCH]
    lines.append(f"  False alarms before the planted shift: {len(times) - len(caught)}.")
    if caught:
        lines.append(f"  The shift alarm fired {caught[0]:,} events after it.")
    else:
        lines.append("  No shift alarm fired.")
    titles = {_HIDDEN: "The hidden fault, before any label", _LABELLED: "With late labels"}
    for act, when in titles.items():
        if act in seen:
            true, estimated = seen[act]
            lines.append(f"  {when}: {estimated:.1%} for a true {true:.1%}.")
    lines.append("Next: driftcr demo --keep-going, or driftcr fit on a labelled file of your own.")
    return "\n".join(lines)
