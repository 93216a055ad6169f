// Everything that a station says goes into the page as text, never as markup.
import {trustChart, workloadChart} from "./charts.js";

const REFRESH_MS = 500;
const CALIBRATION = {under: "trusts too little", over: "trusts too much", calibrated: "calibrated"};
const $ = id => document.getElementById(id);
const cards = new Map();  // station -> its link, kept so that focus and clicks outlast a refresh
const chosen = () => new URLSearchParams(location.hash.slice(1)).get("station");
const fixed = value => value.toFixed(2);
let last = {stations: [], notice: ""};

function make(name, classes, ...children) {
  const node = document.createElement(name);
  node.className = classes;
  node.append(...children.flat().filter(Boolean));
  return node;
}
const tag = (kind, text) => make("span", `tag ${kind}`, text);
const soft = text => text && make("p", "soft", text);
const valid = reading => reading.state === "valid" ? reading.message : null;

function absent({state, message}) {
  return tag(state, state === "invalid" ? message.reason.replaceAll("_", " ") : state === "none" ? "nothing yet" : state);
}

function gauge(reading, topic) {
  if (!valid(reading)) return absent(reading);
  const fill = make("span", "fill");
  fill.style.width = `${100 * reading.message.value}%`;
  return make("span", `gauge ${topic}`, make("span", "track", fill), fixed(reading.message.value));
}

function alerts({readings, status, state}) {
  if (state !== "online") return [];
  const calibration = valid(readings.trust)?.calibration;
  return [
    calibration && calibration !== "calibrated" && tag("alert", CALIBRATION[calibration]),
    valid(readings.workload)?.level === "high" && tag("alert", "high workload"),
    status.problems.length > 0 && tag("fault", "needs attention"),
  ].filter(Boolean);
}

function drawCard(view) {
  if (!cards.has(view.name)) {
    cards.set(view.name, Object.assign(make("a", ""), {href: `#${new URLSearchParams({station: view.name})}`}));
  }
  const card = cards.get(view.name);
  const who = view.state === "online" ? make("span", "soft", view.status.operator ?? "nobody") : tag(view.state, view.state);
  const content = [
    make("div", "between", make("strong", "", view.name), who),
    ...["trust", "workload"].map(topic => make("div", "row", make("span", "soft", topic), gauge(view.readings[topic], topic))),
    make("div", "tags", alerts(view), view.reviews.length > 0 && tag("fault", `${view.reviews.length} to review`)),
  ];
  card.className = `station ${view.state}`;
  card.setAttribute("aria-current", view.name === chosen());
  card.replaceChildren(...content);
  return card;
}

function estimate(title, classes, reading, remarks, ...rest) {
  const message = valid(reading);
  const headline = message
    ? [make("span", "figure", typeof message.value === "string" ? message.value : fixed(message.value)), ...remarks(message)]
    : [absent(reading)];
  const note = message ? grounds(message) : reading.message?.detail;
  const panel = make("div", `panel ${classes}`, make("h2", "", title), make("div", "headline", headline), rest, soft(note));
  panel.title = message?.models.join(", ") ?? "";
  return panel;
}
const grounds = ({evidence}) => evidence.length ? `from ${evidence.join(", ")}` : "a starting value, with no evidence yet";
const interval = message => soft(message.interval && `${fixed(message.interval[0])} to ${fixed(message.interval[1])}`);

function reviews(view) {
  const rows = view.reviews.slice(0, 4).map(message => make("div", "between",
    make("strong", "", String(message.event)),
    make("span", "soft", `confidence ${fixed(message.value)}, ${Math.max(0, Math.round(view.time - message.time))} s ago`)));
  const more = view.reviews.length > 4 && `and earlier: ${view.reviews.slice(4).map(message => message.event).join(", ")}`;
  return make("div", "panel", make("h2", "", "Decisions to review"), rows.length ? rows : soft("none"), soft(more));
}

function signals({status, state}) {
  if (state !== "online") return make("div", "panel whole", make("h2", "", "Signals"), tag(state, state));
  const devices = Object.entries(status.devices).flatMap(([kind, device]) => [
    make("div", "between", make("strong", "", `${kind}: ${device.name ?? device.source}`), make("span", "soft", [
      device.state,
      device.rate_hz && `${Math.round(device.rate_hz)} Hz`,
      device.lost_samples && `${device.lost_samples} samples lost`,
      device.baseline && `baseline ${device.baseline.state}`,
      device.baseline?.state === "taking" && `${Math.round(100 * device.baseline.progress)}%`,
    ].filter(Boolean).join(", "))),
    make("div", "tags", Object.entries(device.channels).map(([name, quality]) =>
      quality === "good" ? tag("good", name) : tag("fault", `${name} ${quality}`))),
    soft(device.detail),
    soft(device.baseline?.detail),
  ]);
  return make("div", "panel whole", make("h2", "", "Signals"),
    devices.length ? devices : soft("This station has no devices: its estimates come from events."),
    soft(status.recording === "on" && "Raw signals are being recorded."),
    soft(status.events.refused > 0 && `${status.events.refused} events refused. The last: ${status.events.last_refusal}`),
    status.problems.map(problem => make("p", "problem", problem)));
}

function drawDetail(view) {
  const {readings} = view, online = view.state === "online";
  $("title").textContent = `${view.name}: ${online ? view.status.operator ?? "nobody signed in" : view.state}`;
  for (const control of $("sign-in").elements) control.disabled = !online;
  $("panels").replaceChildren(
    estimate("Trust, its 90% interval, and reliability (dashed)", "half trust", readings.trust, message => [
      interval(message),
      message.reliability != null && soft(`reliability ${fixed(message.reliability)}`),
      message.calibration && tag(message.calibration === "calibrated" ? "good" : "alert", CALIBRATION[message.calibration]),
    ], trustChart(view.trust_history, view.time, valid(readings.trust))),
    estimate("Probability of high workload", "half workload", readings.workload,
      message => [message.level && tag(message.level === "high" ? "alert" : "good", message.level)],
      workloadChart(view.workload_history, view.time)),
    estimate("Self-confidence", "", readings.self_confidence, message => [interval(message)]),
    estimate("Fidelity for the next task", "", readings.recommendation,
      message => [message.queue_length != null && soft(`${message.queue_length} waiting`)]),
    reviews(view),
    signals(view));
}

function draw({stations, notice}) {
  const count = state => stations.filter(view => view.state === state).length;
  $("summary").textContent = ["online", "stale", "offline"].filter(count).map(state => `${count(state)} ${state}`).join(", ")
    || "no station heard yet";
  $("notice").textContent = notice;
  const wanted = stations.map(drawCard), shown = $("stations").children;
  if (wanted.length !== shown.length || wanted.some((card, i) => card !== shown[i])) $("stations").replaceChildren(...wanted);
  const view = stations.find(view => view.name === chosen()) ?? (stations.length === 1 ? stations[0] : null);
  $("detail").hidden = !view;
  $("back").hidden = stations.length < 2;
  $("detail").dataset.station = view?.name ?? "";
  if (view) drawDetail(view);
}

function allStale(stations) {
  const readings = view => Object.fromEntries(Object.keys(view.readings).map(topic => [topic, {state: "stale"}]));
  return stations.map(view => view.state === "offline" ? view : {...view, state: "stale", readings: readings(view)});
}

async function refresh() {
  let lost;
  try {
    const query = new URLSearchParams({detailed: chosen() ?? $("detail").dataset.station ?? ""});
    last = await (await fetch(`stations?${query}`, {signal: AbortSignal.timeout(3000)})).json();
    lost = last.connected ? "" : "The console has lost the broker, and is trying again.";
  } catch {
    lost = "This page has lost the console, and is trying again.";
  }
  $("lost").textContent = lost;
  $("lost").hidden = !lost;
  draw(lost ? {...last, stations: allStale(last.stations)} : last);
}

async function send(event, done) {
  $("answer").textContent = "Sending…";
  try {
    const body = JSON.stringify({station: $("detail").dataset.station, event});
    const ack = await (await fetch("events", {method: "POST", body})).json();
    $("answer").textContent = ack.result === "refused" ? `Refused: ${ack.reason}` : done;
    if (ack.result !== "refused" && event.operator) $("sign-in").reset();
  } catch {
    $("answer").textContent = "Not sent: this page has lost the console.";
  }
}

$("sign-in").addEventListener("submit", submission => {
  submission.preventDefault();
  send({type: "operator", operator: $("operator").value.trim()}, "Signed in.");
});
$("sign-out").addEventListener("click", () => send({type: "operator", operator: null}, "Signed out."));
$("baseline").addEventListener("click", () => send({type: "baseline"}, "The operator should now rest, eyes open, for 40 s."));
addEventListener("hashchange", () => {
  $("answer").textContent = "";
  $("sign-in").reset();  // a name typed for one station must not be sent to the next
  refresh();
});
(async function keepCurrent() {
  try {
    await refresh();
  } finally {
    setTimeout(keepCurrent, REFRESH_MS);
  }
})();
