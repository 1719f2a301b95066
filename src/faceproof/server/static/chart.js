// The curve of a pair's similarity over the steps of a condition, above its threshold.

import { show, svg } from "./widgets.js";

const MARGIN = { left: 40, right: 14, top: 20, bottom: 20 };

export function similarityChart({ steps, breaking_step: breaking }, onPick) {
  const element = svg("svg", { class: "chart", role: "img", "aria-label": "The similarity and the threshold at each strength" });
  const found = steps.map((step, index) => ({ ...step, index })).filter((step) => step.similarity != null);
  const values = found.flatMap((step) => [step.similarity, step.threshold]);
  const padding = Math.max(0.12 * (Math.max(...values) - Math.min(...values)), 0.005);
  const [low, high] = [Math.min(...values) - padding, Math.min(Math.max(...values) + padding, 1.001)];
  let chosen = 0, x;

  function draw() {
    const { width, height } = element.getBoundingClientRect();
    if (!width) return;
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    x = (index) => MARGIN.left + (right - MARGIN.left) * index / (steps.length - 1);
    const y = (value) => bottom - (bottom - MARGIN.top) * (value - low) / (high - low);
    const points = (key) => found.map((step) => `${x(step.index)},${y(step[key])}`).join(" ");
    const upright = (index, kind) => svg("line", { class: kind, x1: x(index), x2: x(index), y1: MARGIN.top, y2: bottom });
    const text = (words, left, top, anchor, kind) => svg("text", { x: left, y: top, "text-anchor": anchor, class: kind }, words);
    const lastThreshold = y(found.at(-1).threshold), thresholds = `${points("threshold")} ${right},${lastThreshold}`;
    const step = steps[chosen], labelEvery = width < 480 ? 3 : 2;
    show(element,
      svg("polygon", { class: "refused", points: `${x(0)},${bottom} ${thresholds} ${right},${bottom}` }),
      ticks(low, high).map((value) => [
        svg("line", { class: "grid", x1: x(0), x2: right, y1: y(value), y2: y(value) }),
        text(value.toFixed(2), MARGIN.left - 7, y(value) + 4, "end"),
      ]),
      steps.map((one, index) => [
        index % labelEvery === 0 && text(String(one.level ?? "none"), x(index), bottom + 15, "middle"),
        one.similarity == null && text("×", x(index), bottom - 6, "middle", "bad"),
      ]),
      text("similarity", 0, 11, "start"),
      svg("polyline", { class: "threshold", points: thresholds }),
      text("threshold", x(0) + 6, y(found[0].threshold) + 14, "start", "bad"),
      breaking > 0 && [upright(breaking, "breaking"), text("breaks", Math.min(Math.max(x(breaking), 90), width - 24), 13, "middle", "bad")],
      upright(chosen, "cursor"),
      svg("polyline", { class: "curve", points: points("similarity") }),
      step.similarity != null && svg("circle", { class: step.match ? "" : "bad", cx: x(chosen), cy: y(step.similarity), r: 7 }));
  }

  for (const name of ["pointerdown", "pointermove"]) {
    element.addEventListener(name, (event) => {
      const index = Math.round((event.clientX - element.getBoundingClientRect().left - x(0)) / (x(1) - x(0)));
      if (event.buttons) onPick(Math.min(Math.max(index, 0), steps.length - 1));
    });
  }
  new ResizeObserver(draw).observe(element);
  return { element, choose(index) { chosen = index; draw(); } };
}

function ticks(low, high) {
  const step = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5].find((size) => (high - low) / size <= 6) ?? 0.5;
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}
