// Charts of values from 0 to 1 against time.
const WIDTH = 460, HEIGHT = 170, LEFT = 26, TOP = 8, BOTTOM = 20;

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

function frame(label, start, now) {
  const span = Math.max(now - start, 30);
  const x = time => LEFT + (WIDTH - LEFT) * Math.min(1, 1 - (now - time) / span);
  const y = value => TOP + (HEIGHT - TOP - BOTTOM) * (1 - value);
  const svg = shape("svg", {viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label});
  for (const value of [0, 0.5, 1]) {
    svg.append(
      shape("line", {class: "grid", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value)}),
      shape("text", {x: LEFT - 5, y: y(value) + 4, "text-anchor": "end"}, value));
  }
  const ago = span < 120 ? `${Math.round(span)} s ago` : `${Math.round(span / 60)} min ago`;
  svg.append(
    shape("text", {x: LEFT, y: HEIGHT - 4}, ago),
    shape("text", {x: WIDTH, y: HEIGHT - 4, "text-anchor": "end"}, "now"));
  // A null lifts the pen.
  const draw = (kind, points) => svg.append(shape("path", {
    class: kind,
    d: points.map(([time, value], i) =>
      value == null ? "" : `${points[i - 1]?.[1] == null ? "M" : "L"}${x(time)},${y(value)}`).join(""),
  }));
  return {svg, draw};
}

export function trustChart(history, now, current) {
  const {svg, draw} = frame("Trust and reliability over time", history[0]?.time ?? now, now);
  const end = i => history[i + 1]?.time ?? (current ? now : history[i].time);
  const steps = pick => history.flatMap((message, i) => [[message.time, pick(message)], [end(i), pick(message)]]);
  const edge = side => steps(message => message.interval?.[side] ?? message.value);
  draw("band", [...edge(1), ...edge(0).reverse()]);
  draw("reference", steps(message => message.reliability));
  draw("line", steps(message => message.value));
  return svg;
}

export function workloadChart(history, now) {
  const {svg, draw} = frame("Probability of high workload over time", history[0]?.[0] ?? now, now);
  const silent = i => history[i + 1]?.[0] - history[i][0] > 60;
  draw("line", history.flatMap((point, i) => silent(i) ? [point, [point[0], null]] : [point]));
  return svg;
}
