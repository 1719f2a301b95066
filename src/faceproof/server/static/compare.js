// Compare: the verdict on two photos, how far one can be degraded, and what the match rests on.

import { sample, upload } from "./api.js";
import { similarityChart } from "./chart.js";
import { button, capitalised, choice, dropZone, h, heading, Marked, show, Status } from "./widgets.js";

const RATES = [0.01, 0.001, 0.0001, 0.00001];
const oneIn = (rate) => Number((1 / rate).toPrecision(1)).toLocaleString("en");

export function comparePage(setup) {
  const files = {}, views = {}, status = new Status(), trialStatus = new Status();
  const verdictView = h("div"), trialsView = h("div");
  let trials = [], maps = {};

  const zones = {};
  for (const [side, label] of [["a", "First photo"], ["b", "Second photo"]]) {
    zones[side] = dropZone(label, "Drop or choose a file", ([file]) => take({ [side]: file }), { videos: false });
  }
  const [rate, rateField] = choice("False matches", RATES.map((value) => [value, `1 in ${oneIn(value)}`]), compare);
  const [condition, conditionField] = choice("Condition", setup.conditions.map((name) => [name, conditionTitle(name)]), degrade);
  const others = setup.models.slice(1).map((name) => [name, name]);
  const [otherModel, otherField] = choice("Second model", [["", "None"], ...others], degrade);
  [rate.value, condition.value] = [0.001, "motion_blur"];
  const slider = h("input", { type: "range", min: 0, value: 0, "aria-label": "Strength", oninput: () => choose(slider.valueAsNumber) });
  const strength = h("output");
  const lab = h("section", { class: "card", hidden: true },
    h("div", { class: "row wide" }, h("h2", { class: "grow" }, "Where does it break?"), conditionField, otherField),
    h("div", { class: "slider" }, strength, slider), trialStatus.element, trialsView);

  function take(given) {
    for (const [side, file] of Object.entries(given)) {
      views[side]?.release();
      [files[side], views[side]] = [file, Marked.of(file)];
      show(zones[side].content, views[side].element);
    }
    maps = {};
    compare();
  }

  function compare() {
    lab.hidden = true;
    if (!files.a || !files.b) return invite();
    show(verdictView);
    status.during("Comparing", async (isCurrent) => {
      const verdict = await upload(setup, "v1/verify", { ...files, fmr: rate.value }).catch((error) => {
        throw new Error(error.message.replace(/argument, side [ab]/, "photo"));
      });
      if (!isCurrent()) return;
      for (const side of ["a", "b"]) views[side].mark([{ box: verdict[side].box, known: verdict.match }]);
      show(verdictView, describeVerdict(verdict));
      lab.hidden = false;
      degrade();
    });
  }

  function invite() {
    show(verdictView, h("h2", {}, "Is it the same person?"),
      h("p", { class: "soft" }, files.a || files.b ? "Now add the other photo." : "Add two photos. They are compared on this server, and not kept."));
  }

  function degrade() {
    trials = [];
    show(trialsView);
    show(strength);
    slider.disabled = true;
    trialStatus.during("Degrading the second photo, step by step", async (isCurrent) => {
      const knownMaps = maps, pair = { ...files }, done = [];
      for (const model of [setup.models[0], otherModel.value].filter(Boolean)) {
        const stressed = await upload(setup, "v1/stress", { ...pair, model, condition: condition.value, fmr: rate.value });
        knownMaps[model] ??= await upload(setup, "v1/map", { ...pair, model });
        if (!isCurrent()) return;
        done.push(trial(model, stressed, knownMaps[model], choose));
      }
      trials = done;
      show(trialsView, trials.map((one) => one.element));
      Object.assign(slider, { max: trials[0].steps.length - 1, disabled: false });
      choose(slider.valueAsNumber);
    });
  }

  function choose(index) {
    const { words } = trials[0].steps[index];
    slider.value = index;
    slider.ariaValueText = words;
    strength.textContent = index ? capitalised(words) : "Drag the slider to degrade the second photo.";
    for (const one of trials) one.choose(index);
  }

  invite();
  const load = (name) => () => status.during("Loading", async () => take({ a: await sample("first"), b: await sample(name) }));
  const samples = setup.samples.length > 0 && [button("Try one person", load("same"), { class: "primary" }), button("Try strangers", load("stranger"))];
  const verdict = h("div", { class: "verdict" }, h("div", { "aria-live": "polite" }, verdictView), status.element, h("p", { class: "row" }, samples, rateField));
  const pair = h("section", { class: "card pair" }, zones.a.element, zones.b.element, verdict);
  return { element: h("div", {}, heading("Compare", "See whether two photos match, and what it takes to break the match."), pair, lab) };
}

function conditionTitle(name) {
  const [kind, region] = name.replaceAll("_", " ").split("/");
  const title = { jpeg: "JPEG", patch: "Only a patch" }[kind] ?? capitalised(kind);
  return region ? `${title}: ${region}` : title;
}

function describeVerdict(verdict) {
  const figures = `The similarity is ${verdict.similarity.toFixed(3)}, and this pair needs ${verdict.threshold.toFixed(3)}. `;
  const crowded = [["a", "first"], ["b", "second"]].filter(([side]) => verdict[side].faces_seen > 1);
  return [
    h("h2", { class: verdict.match ? "good" : "bad" }, verdict.match ? "Match" : "No match"),
    h("p", {}, figures, verdict.veto ? `The server's check vetoed a face: ${verdict.veto}` : verdict.evidence_text),
    crowded.map(([side, word]) => h("p", { class: "soft" }, `The ${word} photo shows ${verdict[side].faces_seen} faces. The marked one was used.`)),
    verdict.inpainted && h("p", { class: "soft" }, "Part of a face was filled with invented pixels, which may have decided this."),
  ];
}

// One model's row: the degraded photo, the curve and the map.
function trial(model, stressed, map, onPick) {
  const { steps, breaking_step: breaking } = stressed;
  const picture = h("img", { alt: "The second photo, degraded" }), caption = h("figcaption");
  const chart = similarityChart(stressed, onPick);
  const axis = capitalised(stressed.unit) + (steps.some((step) => step.similarity == null) ? ". × means that no face was found." : "");
  let summary = `still matches with ${steps.at(-1).words}.`;
  if (breaking === 0) summary = "does not match this pair, even unaltered.";
  else if (breaking) summary = `${steps[breaking].similarity == null ? "loses the face" : "breaks"} with ${steps[breaking].words}.`;
  return {
    steps,
    element: h("div", { class: "trial" }, h("p", { class: "title" }, h("strong", {}, model), ` ${summary}`),
      h("figure", {}, picture, caption), h("figure", { class: "plot" }, chart.element, h("figcaption", {}, axis)), heatMap(map)),
    choose(index) {
      const step = steps[index], word = step.similarity == null ? "No face found" : step.match ? "Match" : "No match";
      picture.src = step.picture;
      show(caption, h("strong", { class: step.match ? "good" : "bad" }, word),
        step.similarity != null && `: ${step.similarity.toFixed(3)} against ${step.threshold.toFixed(3)}`);
      chart.choose(index);
    },
  };
}

function heatMap({ picture, losses }) {
  const most = Math.max(...losses.flat(), 1e-3), canvas = h("canvas", { width: losses.length, height: losses.length });
  const context = canvas.getContext("2d");
  losses.forEach((row, y) => row.forEach((loss, x) => {
    const share = Math.max(loss, 0) / most;  // The colours run from dark blue over red to yellow, and ever lighter.
    context.fillStyle = `hsl(${250 + 165 * share} 95% ${18 + 42 * share}% / ${0.3 + 0.5 * share})`;
    context.fillRect(x, y, 1, 1);
  }));
  return h("figure", {}, h("div", { class: "heat" }, h("img", { src: picture, alt: "The second face, under a heat map" }), canvas),
    h("figcaption", {}, `The similarity rests on the bright parts. Hiding one costs up to ${most.toFixed(3)}.`));
}
