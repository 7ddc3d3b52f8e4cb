// Draws the charts and, on the daemon's page, keeps everything fresh. The server writes all text.
"use strict";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 8000;
const LABEL_LENGTH = 22;

const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

// Plotly reads tags and entities in labels, and users' names must stay text.
const asText = (text) => text.replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);

function shortened(text) {
  const letters = [...text];
  if (letters.length <= LABEL_LENGTH) return text;
  // Dotted paths differ at their end.
  return `${letters.slice(0, 8).join("")}…${letters.slice(9 - LABEL_LENGTH).join("")}`;
}

function layout(xaxis, yaxis, more) {
  const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: color("rule") };
  return {
    margin: { l: 8, r: 8, t: 6, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: color("muted") },
    hoverlabel: { bgcolor: color("card"), bordercolor: color("rule"), font: { color: color("text"), size: 12 } },
    showlegend: false,
    dragmode: false,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...more,
  };
}

function timeLayout(times, alarms, yaxis, element) {
  const dated = typeof times[0] === "string";
  const xaxis = {
    type: dated ? "date" : "linear",
    hoverformat: dated ? "%Y-%m-%d %H:%M:%S UTC" : ",d",
    range: times.length > 1 ? [times[0], times.at(-1)] : undefined,
    nticks: Math.min(Math.max(3, Math.floor(element.clientWidth / 60)), 10),
    tickangle: 0,
    showgrid: false,
    ticklabelstandoff: 4,
    spikecolor: color("muted"),
    spikethickness: -1,
  };
  if (dated) {
    // One line a tick, as short as the span allows.
    const upTo = (ms, value) => ({ dtickrange: [null, ms], value });
    xaxis.tickformatstops = [upTo(999, "%M:%S.%1f"), upTo(59e3, "%H:%M:%S"), upTo(6 * 36e5, "%H:%M"), upTo(864e5 - 1, "%b %e %Hh"), upTo(28 * 864e5, "%b %e"), upTo(null, "%b %Y")];
  }
  const shapes = alarms.map(([x0, x1]) => (
    { type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, x0, x1, fillcolor: color("span"), line: { width: 0 } }
  ));
  return layout(xaxis, { nticks: element.clientHeight > 150 ? 7 : 4, ticklabelstandoff: 4, ...yaxis }, { shapes, hovermode: "x unified" });
}

function line(times, y, name, style, more) {
  // A line through one point would be invisible.
  const mode = times.length > 1 ? "lines" : "markers";
  return { type: "scatter", mode, x: times, y, name, line: style, marker: { color: style.color }, ...more };
}

// One outline for each stretch: plotly's fill between two lines would run across their gaps.
function band(times, { lower, upper }) {
  const [x, y] = [[], []];
  let stretch = [];
  for (let i = 0; i <= times.length; i++) {
    if (i < times.length && lower[i] !== null) {
      stretch.push(i);
      continue;
    }
    const back = [...stretch].reverse();
    x.push(...[...stretch, ...back].map((j) => times[j]), null);
    y.push(...stretch.map((j) => lower[j]), ...back.map((j) => upper[j]), null);
    stretch = [];
  }
  return { x, y };
}

const FIGURES = {
  share(chart, times, element) {
    const edge = { width: 0, color: color("band") };
    const traces = [
      { ...band(times, chart), type: "scatter", mode: "none", fill: "toself", fillcolor: color("band"), name: "band", hoverinfo: "skip" },
      line(times, chart.lower, "lower", edge),
      line(times, chart.upper, "upper", edge),
      line(times, chart.baseline, "baseline", { color: color("muted"), width: 1.5, dash: "4px,3px" }),
      line(times, chart.ratio, "estimate", { color: color("estimate"), width: 2 }),
      line(times, chart.truth, "true", { color: color("truth"), width: 1.25 }),
    ].filter((trace) => trace.y.some((value) => value !== null));
    const yaxis = { tickformat: ".2~%", hoverformat: ".2%", range: chart.limits };
    return [traces, timeLayout(times, chart.alarms, yaxis, element)];
  },

  misfit(chart, times, element) {
    const doubted = chart.misfit.map((value, i) => (chart.trusted[i] ? null : value));
    const traces = [
      line(times, chart.misfit, "misfit", { color: color("estimate"), width: 2 }),
      line(times, doubted, "not trusted", {}, { mode: "markers", marker: { color: color("doubt"), size: 5 }, hoverinfo: "skip" }),
    ];
    const highest = Math.max(2, ...chart.misfit);
    const scale = highest > 30 ? { type: "log", dtick: 1, tickformat: ",~r" } : { range: [0, highest * 1.1] };
    return [traces, timeLayout(times, chart.alarms, { hoverformat: ",.1f", ...scale }, element)];
  },

  fields({ scores, chance }) {
    // Rows go by number, as shortened names may be equal.
    const rows = scores.map((_, i) => i);
    const values = scores.map(([, value]) => value);
    const bars = {
      type: "bar", orientation: "h", x: values, y: rows, width: 0.6,
      marker: { color: values.map((value) => color(value > chance ? "doubt" : "faint")) },
      texttemplate: "%{x:,.1f}", textposition: "outside", cliponaxis: false,
      hovertext: scores.map(([name]) => asText(name)), hoverinfo: "text",
    };
    const yaxis = {
      range: [Math.max(rows.length, 4) - 0.5, -0.5], showgrid: false, ticklabelstandoff: 6,
      tickvals: rows, ticktext: scores.map(([name]) => asText(shortened(name))),
      tickfont: { size: 12, color: color("text") },
    };
    // Scores within chance should look small.
    return [[bars], layout({ visible: false, range: [0, 1.2 * Math.max(3 * chance, ...values)] }, yaxis)];
  },
};

let data = JSON.parse(document.getElementById("data").textContent);
const drawn = new WeakMap();

async function draw() {
  for (const element of document.querySelectorAll("[data-chart]")) {
    const chart = data.charts[element.dataset.chart];
    if (!chart || !element.isConnected) continue;
    const [traces, figureLayout] = FIGURES[chart.kind](chart, data.times, element);
    Object.assign(figureLayout, { width: element.clientWidth, height: element.clientHeight });
    const figure = JSON.stringify([traces, figureLayout]);
    if (drawn.get(element) === figure) continue;
    drawn.set(element, figure);
    await Plotly.react(element, traces, figureLayout, { displayModeBar: false });
    // Let a phone scroll between charts.
    await new Promise((resume) => setTimeout(resume));
  }
}

const shown = new Map([...document.querySelector("main").children].map((part) => [part.id, part.outerHTML]));

// Replace the parts whose text changed, keeping their charts and how far their tables are scrolled.
function show(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const fresh of [...template.content.children]) {
    if (shown.get(fresh.id) === fresh.outerHTML) continue;
    shown.set(fresh.id, fresh.outerHTML);
    const old = document.getElementById(fresh.id);
    const scrolled = old.querySelector(".scroll")?.scrollTop ?? 0;
    for (const chart of old.querySelectorAll("[data-chart]")) {
      const place = fresh.querySelector(`[data-chart="${chart.dataset.chart}"]`);
      if (place) {
        chart.ariaLabel = place.ariaLabel;
        place.replaceWith(chart);
      } else {
        Plotly.purge(chart);
      }
    }
    old.replaceWith(fresh);
    fresh.querySelector(".scroll")?.scrollTo(0, scrolled);
  }
}

function keepFresh(offline) {
  let range = "recent";
  let answered = new Date();

  async function refresh() {
    const asked = range;
    let update;
    try {
      const response = await fetch(`page/${asked}.json${location.search}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (!response.ok) throw new Error(response.statusText);
      update = await response.json();
    } catch {
      offline.querySelector("span").textContent = `${answered.toISOString().slice(0, 19).replace("T", " ")} UTC`;
      offline.hidden = false;
      document.title = "Not answering · driftcr";
      return;
    }
    if (update.stamp !== offline.dataset.stamp) return location.reload();
    if (asked !== range) return;
    answered = new Date();
    offline.hidden = true;
    document.title = update.title;
    data = update.data;
    show(update.html);
    await draw();
  }

  async function poll() {
    try {
      if (!document.hidden) await refresh();
    } finally {
      setTimeout(poll, REFRESH_MS);
    }
  }

  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  document.addEventListener("click", ({ target }) => {
    if (!target.dataset?.range) return;
    range = target.dataset.range;
    for (const button of target.parentElement.children) button.ariaPressed = button === target;
    refresh();
  });
  setTimeout(poll, REFRESH_MS);
}

draw();
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
const offline = document.getElementById("offline");
if (offline) keepFresh(offline);
