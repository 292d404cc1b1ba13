// Draws the charts of a history as SVG. record/charts.py describes the data.
// Names and other texts come from users, so they only ever go into text nodes.
"use strict";

const data = JSON.parse(document.getElementById("chart-data").textContent);
const figures = [...document.querySelectorAll("figure.chart")];
const HEIGHT = 190;
const MARGIN = { left: 52, right: 10, top: 24, bottom: 22 };
const INSET = 8; // between the axes' ends and the first and last run
const LOG_FROM_RATIO = 8; // of the highest value to the lowest
const DATE_WIDTH = 105;
const MOST_DOTS = 120;

function shape(parent, tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, value);
  }
  node.textContent = text;
  parent.append(node);
  return node;
}

function link(text, address) {
  const node = document.createElement("a");
  node.textContent = text;
  node.href = address;
  return node;
}

function number(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 5 });
}

// Round values from low to high: about four steps of 1, 2 or 5 times a power of ten.
function linearTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

function logTicks(low, high) {
  const decades = Math.log10(high / low);
  const stride = Math.ceil(decades / 5);
  const ticks = [];
  for (let exponent = Math.floor(Math.log10(low)); 10 ** exponent <= high; exponent += stride) {
    ticks.push(...(decades > 2.5 ? [1] : [1, 3]).map((factor) => factor * 10 ** exponent));
  }
  return ticks.filter((tick) => low <= tick && tick <= high);
}

// The vertical scale of a chart: its ticks, and the function from a value to a height.
function valueScale(values) {
  let low = values.reduce((one, other) => Math.min(one, other));
  let high = values.reduce((one, other) => Math.max(one, other));
  const isLog = low > 0 && high / low > LOG_FROM_RATIO;
  const room = Math.max((high - low) * 0.06, high * 0.005, 1e-15);
  low = isLog ? low / 1.15 : Math.max(low - room, 0);
  high = isLog ? high * 1.15 : high + room;
  const warp = isLog ? Math.log : (value) => value;
  const height = HEIGHT - MARGIN.top - MARGIN.bottom;
  return {
    isLog,
    ticks: isLog ? logTicks(low, high) : linearTicks(low, high),
    y: (value) => MARGIN.top + (height * (warp(high) - warp(value))) / (warp(high) - warp(low)),
  };
}

function drawAxes(svg, chart, points, x, scale, width) {
  const unit = scale.isLog ? `${chart.unit}, on a logarithmic scale` : chart.unit;
  shape(svg, "text", { x: 0, y: 11 }, unit);
  for (const tick of scale.ticks) {
    const y = scale.y(tick);
    shape(svg, "line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y, y2: y });
    shape(svg, "text", { x: MARGIN.left - 5, y: y + 4, "text-anchor": "end" }, number(tick));
  }
  const count = Math.min(points.length, Math.max(2, Math.floor((width - MARGIN.left) / DATE_WIDTH)));
  const days = new Set(points.map((point) => data.runs[point.run].time.slice(0, 10)));
  const letters = days.size === 1 ? 16 : 10; // within one day, the time is what tells runs apart
  let taken = -Infinity;
  for (let at = 0; at < count; at++) {
    const { run } = points[Math.round((at * (points.length - 1)) / Math.max(count - 1, 1))];
    const text = data.runs[run].time.slice(0, letters) || `run ${run + 1}`;
    const half = 3.3 * text.length;
    const middle = Math.min(x(run), width - half);
    if (middle - half > taken) {
      const y = HEIGHT - MARGIN.bottom;
      shape(svg, "line", { class: "tick", x1: x(run), x2: x(run), y1: y, y2: y + 4 });
      shape(svg, "text", { x: middle, y: HEIGHT - 5, "text-anchor": "middle" }, text);
      taken = middle + half + 6;
    }
  }
}

function drawSeries(svg, chart, points, x, y, width) {
  const plotHeight = HEIGHT - MARGIN.top - MARGIN.bottom;
  const path = (name, parts) => parts.length && shape(svg, "path", { class: name, d: parts.join("") });
  const dot = (point) => `M${x(point.run)},${y(point.value)}h0`;
  if (chart.band) {
    const [bottom, top] = chart.band.map(y);
    const across = width - MARGIN.left - MARGIN.right;
    shape(svg, "rect", { class: "band", x: MARGIN.left, y: top, width: across, height: bottom - top });
  }
  // Many changes would hide the curve behind their lines, so then they only get their flags.
  const lineHeight = chart.changes.length > 12 ? 0 : plotHeight;
  path("change-line", chart.changes.map(([run]) => `M${x(run)},${MARGIN.top}v${lineHeight}`));
  path("change", chart.changes.map(([run]) => `M${x(run)},${MARGIN.top}l-4,-7h8z`));
  path("accepted", chart.accepted.map((run) => `M${x(run)},${MARGIN.top}v${plotHeight}`));
  const leftOut = new Set(chart.left_out);
  const counted = points.filter((point) => !leftOut.has(point.run));
  path("curve", counted.map((point, at) => `${at ? "L" : "M"}${x(point.run)},${y(point.value)}`));
  path("level", chart.levels.map(([first, last, value]) => `M${x(first) - 4},${y(value)}H${x(last) + 4}`));
  path("dots", (counted.length <= MOST_DOTS ? counted : counted.slice(-1)).map(dot));
  for (const point of points.filter((each) => leftOut.has(each.run))) {
    shape(svg, "circle", { class: "left-out", cx: x(point.run), cy: y(point.value), r: 2.5 });
  }
}

// The text and links that describe one of a chart's points.
function describe(chart, points, at) {
  const { run, value } = points[at];
  const { time, commit, dirty } = data.runs[run];
  const parts = [`${time ? `${time} UTC` : `Run ${run + 1}`}: ${number(value)} ${chart.unit}`];
  if (commit) {
    const id = encodeURIComponent(commit);
    parts.push(" at ", data.links ? link(commit.slice(0, 7), data.links.commit + id) : commit.slice(0, 7));
    if (dirty) {
      parts.push(" with uncommitted changes");
    }
    const previous = at > 0 && data.runs[points[at - 1].run].commit;
    if (data.links && previous && previous !== commit) {
      const range = `${data.links.compare}${encodeURIComponent(previous)}...${id}`;
      parts.push(" (", link("commits since the run before", range), ")");
    }
  }
  parts.push(".");
  const change = chart.changes.find(([changed]) => changed === run);
  if (change) {
    parts.push(` New in this run: ${data.changes[change[1]]}.`);
  }
  if (chart.accepted.includes(run)) {
    parts.push(" It was accepted as the baseline.");
  }
  if (chart.left_out.includes(run)) {
    parts.push(" The gate leaves it out, since the machine was busy.");
  }
  return parts;
}

// Let the pointer and the arrow keys choose a run. A click holds it, so that its links can be reached.
function followPointer(svg, readout, chart, points, x, y) {
  const marker = shape(svg, "circle", { class: "marker", r: 5 });
  let chosen;
  let isHeld = false;
  function choose(at) {
    chosen = Math.max(0, Math.min(at, points.length - 1));
    marker.setAttribute("cx", x(points[chosen].run));
    marker.setAttribute("cy", y(points[chosen].value));
    readout.replaceChildren(...describe(chart, points, chosen));
  }
  function chooseNearest(event) {
    const pointer = event.clientX - svg.getBoundingClientRect().left;
    const distance = (at) => Math.abs(x(points[at].run) - pointer);
    choose(points.reduce((best, _, at) => (distance(at) < distance(best) ? at : best), 0));
  }
  svg.onpointermove = (event) => isHeld || chooseNearest(event);
  svg.onpointerenter = () => (isHeld = false);
  svg.onclick = (event) => {
    chooseNearest(event);
    isHeld = true;
  };
  svg.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) {
      event.preventDefault();
      choose(chosen + move);
    }
  };
  choose(points.length - 1);
}

function draw(figure) {
  const box = figure.querySelector(".plot");
  const width = box.clientWidth;
  if (!width || box.firstChild?.getAttribute("width") === String(width)) {
    return;
  }
  const chart = data.charts[figure.dataset.index];
  const points = chart.values
    .map((value, at) => ({ run: chart.first_run + at, value }))
    .filter((point) => point.value !== null);
  const left = MARGIN.left + INSET;
  const across = width - MARGIN.right - INSET - left;
  const last = chart.values.length - 1;
  const x = (run) => left + across * (last ? (run - chart.first_run) / last : 1 / 2);
  const scale = valueScale([...points.map((point) => point.value), ...(chart.band ?? [])]);
  box.replaceChildren();
  const svg = shape(box, "svg", { width, height: HEIGHT, tabindex: 0, role: "img", "aria-label": chart.name });
  drawAxes(svg, chart, points, x, scale, width);
  drawSeries(svg, chart, points, x, scale.y, width);
  followPointer(svg, figure.querySelector(".readout"), chart, points, x, scale.y);
}

// A chart is drawn when it comes near the screen, so that a page of hundreds opens at once.
const near = new Set();
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) {
        near.add(target);
        draw(target);
      } else {
        near.delete(target);
      }
    }
  },
  { rootMargin: "1500px" },
);
figures.forEach((figure) => watcher.observe(figure));
addEventListener("resize", () => near.forEach(draw));
addEventListener("beforeprint", () => figures.forEach(draw));

// Keep the rows and charts whose benchmark's name holds every word that was typed.
function filter(text) {
  const words = text.toLowerCase().split(/\s+/);
  const lacksWord = (name) => words.some((word) => !name.toLowerCase().includes(word));
  for (const row of document.querySelectorAll(".filtered tbody tr")) {
    row.hidden = lacksWord(row.cells[0].textContent);
  }
  for (const figure of figures) {
    figure.hidden = lacksWord(data.charts[figure.dataset.index].name);
  }
  const shown = figures.filter((figure) => !figure.hidden).length;
  document.getElementById("filter-count").textContent = text ? `${shown} of ${figures.length} charts` : "";
}

document.getElementById("filter").oninput = (event) => filter(event.target.value);
