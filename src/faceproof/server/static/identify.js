// Identify: who is in a photo, in a video, or in front of the browser's camera.

import { namesLike, sample, upload } from "./api.js";
import { askName, button, counted, dropZone, h, heading, Marked, show, Status } from "./widgets.js";

const CAMERA_PAUSE_MS = 400;

export function identifyPage(setup) {
  const status = new Status(), enrolStatus = new Status();
  const stage = h("div"), list = h("ul", { "aria-label": "People found" });
  const result = h("section", { class: "card columns", hidden: true }, stage, list);
  const cameraButton = button("Use the camera", () => (camera ? stopCamera() : startCamera()));
  const zone = dropZone("Photo or video", "Drop it here, or choose a file. It is not kept.", ([file]) => identifyFile(file));
  let view, camera, isNaming = false;

  function place(marked) {
    view?.release();
    view = marked;
    show(stage, view.element);
    show(list);
    enrolStatus.say();
    result.hidden = false;
  }

  function identifyFile(file) {
    stopCamera();
    place(Marked.of(file));
    return search(file);
  }

  function search(file) {
    return status.during(file.type.startsWith("video/") ? "Searching the video. A long one takes a while." : "Searching", async (isCurrent) => {
      const { faces } = await upload(setup, "v1/identify", { file, pictures: true });
      await view.ready;
      if (!isCurrent()) return;
      const searched = view;
      showFaces(faces, file, () => view === searched && search(file));
      const named = faces.filter((face) => face.name).length;
      return `Found ${counted(faces.length, "person", "people")}, and named ${named}.`;
    });
  }

  function showFaces(faces, file, again) {
    const isVideo = faces.some((face) => face.times);
    const length = Math.max(Number.isFinite(view.media.duration) ? view.media.duration : 0, ...faces.flatMap((face) => face.times?.flat() ?? []));
    const titles = faces.map((face, index) => face.name ?? `Unknown ${faces.slice(0, index + 1).filter((one) => !one.name).length}`);
    if (!isVideo) view.mark(faces.map((face, index) => ({ box: face.box, text: titles[index], known: face.name })));
    const hadFocus = [...list.querySelectorAll("button")].indexOf(document.activeElement);
    show(list, faces.map((face, index) => h("li", { class: "found" },
      face.picture && h("img", { class: "face", src: face.picture, alt: "" }),
      h("div", {}, h("h3", { class: face.name && "good" }, titles[index]), h("small", {}, evidence(face)), face.times && timeline(face, titles[index], length)),
      !face.name && !face.veto && button("Name", () => name(face, file, again), { "aria-label": `Name ${titles[index]}` }))));
    list.querySelectorAll("button")[hadFocus]?.focus();
  }

  function timeline(face, title, length) {
    const spans = face.times.map(([start, end]) => (start === end ? `${start.toFixed(1)} s` : `${start.toFixed(1)} to ${end.toFixed(1)} s`));
    const bars = face.times.map(([start, end], index) => button("", () => { view.media.currentTime = start; }, {
      "aria-label": `Go to ${title} at ${spans[index]}`,
      style: { left: `min(${100 * start / (length || 1)}%, 100% - .5rem)`, width: `${100 * (end - start) / (length || 1)}%` },
    }));
    return [h("div", { class: "timeline" }, bars), h("small", {}, spans.join(", "))];
  }

  async function name(face, file, again) {
    isNaming = true;
    const given = await askName("Who is this?", { text: "Enrol only people who have agreed to it.", action: "Enrol", suggest: namesLike });
    isNaming = false;
    if (!given) return;
    enrolStatus.during("Enrolling", async () => {
      const photo = face.times ? { file: portraitFile(face.picture) } : { file, box: face.box?.join(",") };
      const { added } = await upload(setup, "v1/faces", { name: given, ...photo });
      again?.();
      return `Enrolled this face as ${given}. ${added[0]?.warning ?? ""}`;
    });
  }

  function startCamera() {
    status.during("Waiting for the camera", async () => {
      if (!navigator.mediaDevices) throw new Error("Browsers allow the camera only on localhost or over HTTPS.");
      const stream = await navigator.mediaDevices.getUserMedia({ video: { width: 1280 } }).catch((error) => {
        throw new Error(error.name === "NotAllowedError" ? "The camera was not allowed. Allow it in the address bar." : "No camera could be opened.");
      });
      stopCamera();
      camera = stream;
      if (!result.isConnected) return stopCamera();
      place(new Marked(Object.assign(h("video", { autoplay: true, playsinline: true }), { srcObject: stream, muted: true })));
      cameraButton.textContent = "Stop the camera";
      watchCamera(stream);
      return "The camera is on. Each frame is decided alone, so a stranger who stays gets many chances of a name.";
    });
  }

  async function watchCamera(stream) {
    await view.ready;
    while (camera === stream) {
      if (!isNaming) {
        const file = await frameOf(view.media);
        try {
          const { faces } = await upload(setup, "v1/identify", { file, pictures: true });
          if (camera === stream && !isNaming && !list.matches(":active")) showFaces(faces, file);
        } catch (error) {
          if (camera !== stream) return;
          if (error.status !== 422 && error.status !== 503) {
            stopCamera();
            return status.say(error.message, "error");
          }
          view.mark([]);
          show(list, h("li", { class: "soft" }, error.status === 422 ? "Nobody is in view." : error.message));
        }
      }
      await new Promise((resolve) => setTimeout(resolve, CAMERA_PAUSE_MS));
    }
  }

  function stopCamera() {
    if (!camera) return;
    for (const track of camera.getTracks()) track.stop();
    camera = null;
    cameraButton.textContent = "Use the camera";
    result.hidden = true;
    status.say();
  }

  const trySample = setup.samples.includes("team") && button("Try a generated photo", async () => identifyFile(await sample("team")), { class: "primary" });
  const element = h("div", {}, heading("Identify", "Find out who is in a photo or a video. The thresholds let 1 stranger in 100 get a name."),
    h("section", { class: "card stack" }, zone.element, h("div", { class: "row" }, trySample, cameraButton)),
    status.element, enrolStatus.element, result);
  return { element, leave: stopCamera };
}

function evidence({ name, veto, candidates: [best] }) {
  if (veto) return `The server's check vetoed this face: ${veto}`;
  if (!best) return "Nobody is enrolled yet.";
  const figures = `similarity is ${best.similarity.toFixed(3)}, and a match needs ${best.threshold.toFixed(3)}.`;
  return name ? `The ${figures}` : `${best.name} is nearest: the ${figures}`;
}

function portraitFile(dataUrl) {
  return new File([Uint8Array.from(atob(dataUrl.split(",")[1]), (letter) => letter.charCodeAt(0))], "frame.jpg");
}

async function frameOf(video) {
  const canvas = h("canvas", { width: video.videoWidth || 1, height: video.videoHeight || 1 });
  canvas.getContext("2d").drawImage(video, 0, 0);
  return new File([await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92))], "camera.jpg", { type: "image/jpeg" });
}
