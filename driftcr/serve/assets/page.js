// Keeps the daemon's page fresh, and opens a report's segments. The server writes all text.
"use strict";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 8000;

const main = document.querySelector("main");
const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
let data = embedded("data");
const redraw = () => draw(() => data);

const keyOf = (node) => `${node.nodeName} ${node.id || (node.dataset?.key ?? node.dataset?.chart ?? "")}`;

// Make `old` like `fresh` in place, so that charts, scrolling, focus and selected text all stay.
function patch(old, fresh) {
  const spare = new Map();
  for (const node of old.childNodes) spare.set(keyOf(node), [...(spare.get(keyOf(node)) ?? []), node]);
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = spare.get(keyOf(node))?.shift();
    if (twin) update(twin, node);
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) {
    for (const chart of [node, ...(node.querySelectorAll?.("[data-chart]") ?? [])]) if (chart.data && chart.layout) Plotly.purge(chart);
    node.remove();
  }
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    const selected = !getSelection().isCollapsed && getSelection().containsNode(old, true);
    if (old.data !== fresh.data && !selected) old.data = fresh.data;
  } else if (old.dataset.chart) {
    old.ariaLabel = fresh.ariaLabel;
  } else if (!old.isEqualNode(fresh)) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    patch(old, fresh);
  }
}

function show(view) {
  const template = document.createElement("template");
  template.innerHTML = view.html;
  document.title = view.title;
  data = view.data;
  patch(main, template.content);
  return redraw();
}

function keepFresh(offline) {
  const RANGES = ["recent", "longer", "overall"];
  const range = () => RANGES.find((name) => name === new URLSearchParams(location.search).get("range")) ?? RANGES[0];
  let answered = new Date();

  async function refresh() {
    const asked = range();
    let view;
    try {
      const response = await fetch(`page/${asked}.json${location.search}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (!response.ok) throw new Error(response.statusText);
      view = await response.json();
    } catch {
      offline.querySelector("span").textContent = `${answered.toISOString().slice(0, 19).replace("T", " ")} UTC`;
      offline.hidden = false;
      document.title = "Not answering · driftcr";
      return;
    }
    if (view.stamp !== offline.dataset.stamp) return location.reload();
    if (asked !== range()) return;
    answered = new Date();
    offline.hidden = true;
    await show(view);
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
    // In the address, the range outlasts a reload and can be sent to someone.
    const address = new URL(location);
    address.searchParams.set("range", target.dataset.range);
    history.replaceState(null, "", address);
    for (const button of target.parentElement.children) button.ariaPressed = button === target;
    refresh();
  });
  setTimeout(poll, REFRESH_MS);
}

function openSegments() {
  const whole = { title: document.title, html: main.innerHTML, data };
  const views = new Map(embedded("segment-views"));
  const open = () => {
    getSelection().removeAllRanges();
    const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    const view = views.get(asked.segment) ?? whole;
    show({ ...view, data: { ...view.data, marked: asked } });
    const chart = [...main.querySelectorAll("[data-chart]")].find((each) => each.dataset.chart === asked.chart);
    const target = chart?.closest(".card") ?? document.getElementById(asked.show);
    if (target) target.scrollIntoView();
    else scrollTo(0, 0);
  };
  addEventListener("hashchange", open);
  // In a notebook's frame, a link such as "#" would lead to the notebook's own address.
  addEventListener("click", (event) => {
    const target = event.target.closest('a[href^="#"]');
    if (!target || location.protocol !== "about:") return;
    event.preventDefault();
    location.hash = target.getAttribute("href");
  });
  if (location.hash) open();
}

const offline = document.getElementById("offline");
if (offline) keepFresh(offline);
else openSegments();
redraw();
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
