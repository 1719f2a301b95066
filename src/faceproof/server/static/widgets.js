// The parts that all pages share. Text only ever enters the page as text nodes, so a name cannot become markup.

export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, ...children);
}

// Replace an element's content. Children that are null or false are left out.
export function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const button = (text, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, text);
export const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const heading = (title, text) => [h("h1", {}, title), h("p", { class: "soft" }, text)];
export const emptyState = (title, ...content) => h("div", { class: "card empty" }, h("h2", {}, title), ...content);

export function choice(label, options, onchange) {
  const select = h("select", { onchange, "aria-label": label }, options.map(([value, text]) => h("option", { value }, text)));
  return [select, h("label", { class: "field" }, label, select)];
}

// A line that tells of progress, results and errors. Screen readers announce its changes.
export class Status {
  element = h("p", { class: "status", role: "status" });
  #latest = 0;

  say(text = "", kind = "") {
    this.element.className = `status ${kind}`;
    this.element.textContent = text;
  }

  // Run `work`, and then say the text that it returns, or its error. It can ask whether a later run has begun.
  async during(text, work) {
    const number = ++this.#latest;
    const isCurrent = () => number === this.#latest;
    this.say(text, text && "busy");
    try {
      const outcome = await work(isCurrent);
      if (isCurrent()) this.say(typeof outcome === "string" ? outcome : "");
    } catch (error) {
      if (isCurrent()) this.say(error.message, "error");
    }
  }
}

// A place to drop files on, which is also a file chooser for the keyboard and for phones.
export function dropZone(label, hint, onFiles, { multiple = false, videos = true } = {}) {
  const take = (files) => files.length && onFiles([...files]);
  const input = h("input", {
    type: "file", class: "unseen", multiple, "aria-label": label, accept: `image/*,.heic${videos ? ",video/*" : ""}`,
    onchange: () => { take(input.files); input.value = ""; },
  });
  const content = h("span", {}, h("strong", {}, label), h("br"), h("small", {}, hint));
  const element = h("label", {
    class: "drop",
    ondragover: (event) => { event.preventDefault(); element.classList.add("over"); },
    ondragleave: () => element.classList.remove("over"),
    ondrop: (event) => { event.preventDefault(); element.classList.remove("over"); take(event.dataTransfer.files); },
  }, input, content);
  return { element, content };
}

// A photo or a video, on which boxes can be marked. `ready` tells whether the browser can show the file.
export class Marked {
  constructor(media) {
    this.media = media;
    this.element = h("span", { class: "marked" }, media);
    this.ready = new Promise((resolve) => {
      for (const event of ["load", "loadedmetadata"]) media.addEventListener(event, () => resolve(true));
      media.addEventListener("error", () => {
        show(this.element, h("span", { class: "missing" }, "Your browser cannot show this file."));
        resolve(false);
      });
    });
  }

  static of(file) {
    const src = URL.createObjectURL(file);
    return new Marked(file.type.startsWith("video/") ? h("video", { src, controls: true }) : h("img", { src, alt: file.name }));
  }

  release() {
    URL.revokeObjectURL(this.media.src);
  }

  async mark(marks) {
    if (!(await this.ready)) return;
    const width = this.media.naturalWidth ?? this.media.videoWidth, height = this.media.naturalHeight ?? this.media.videoHeight;
    for (const old of this.element.querySelectorAll(".mark")) old.remove();
    for (const { box: [x1, y1, x2, y2], text, known } of marks.filter((mark) => mark.box)) {
      const [left, top] = [`${100 * x1 / width}%`, `${100 * y1 / height}%`];
      const style = { left, top, width: `${100 * (x2 - x1) / width}%`, height: `${100 * (y2 - y1) / height}%` };
      this.element.append(h("span", { class: known ? "mark known" : "mark", style }, text && h("span", {}, text)));
    }
  }
}

function dialog(title, content, action, isDangerous, answer) {
  return new Promise((resolve) => {
    const cancel = button("Cancel", () => element.close(), { autofocus: isDangerous });
    const element = h("dialog", {
      "aria-label": title,
      onclose: () => { resolve(element.returnValue ? answer() : null); element.remove(); },
    }, h("form", { method: "dialog", class: "stack" }, h("h2", {}, title), content,
      h("div", { class: "row" }, h("button", { value: "yes", class: isDangerous ? "danger" : "primary" }, action), cancel)));
    document.body.append(element);
    element.showModal();
  });
}

export const confirm = (title, text, action) => dialog(title, h("p", {}, text), action, true, () => true);

// Ask for a name. `suggest` gives the names that fit what has been typed. The answer is null if the user cancels.
export function askName(title, { text, action, value = "", suggest }) {
  const options = h("datalist", { id: "suggestions" });
  const update = async () => show(options, (await suggest?.(input.value).catch(() => []) ?? []).map((name) => h("option", { value: name })));
  const input = h("input", {
    value, required: true, pattern: ".*\\S.*", maxlength: 1000, autocomplete: "off", list: "suggestions", "aria-label": "Name",
    oninput: update, onfocus: () => input.select(),
  });
  update();
  return dialog(title, [text && h("p", { class: "soft" }, text), input, options], action, false, () => input.value.trim());
}

export function pager(offset, limit, total, turnTo) {
  return total > limit && h("div", { class: "row" },
    button("Previous", () => turnTo(Math.max(offset - limit, 0)), { disabled: offset === 0 }),
    button("Next", () => turnTo(offset + limit), { disabled: offset + limit >= total }),
    h("small", {}, `${offset + 1} to ${Math.min(offset + limit, total)} of ${total.toLocaleString("en")}`));
}

// Shows a long job of the server, and calls `refresh` each second while it runs.
export class JobPanel {
  #status = new Status();
  #bar = h("progress", { "aria-label": "Progress of this step" });
  #timer;

  constructor(noun, cancel, refresh) {
    Object.assign(this, { noun, refresh });
    this.clock = h("small", { class: "grow" });
    this.running = h("div", { class: "stack", hidden: true }, this.#bar, h("div", { class: "row" }, this.clock, button("Cancel", cancel)));
    this.element = h("div", {}, this.#status.element, this.running);
  }

  update({ state, step, fraction, seconds, error }) {
    this.running.hidden = state !== "running";
    this.clock.textContent = `${Math.round(seconds)} s so far. It goes on if you leave this page.`;
    if (fraction == null) this.#bar.removeAttribute("value");
    else this.#bar.value = fraction;
    const [text, kind] = {
      idle: [""],
      running: [fraction == null ? `The ${this.noun} is running.` : `${step}: ${Math.round(100 * fraction)}%`, "busy"],
      done: [`The ${this.noun} finished in ${Math.round(seconds)} s.`],
      cancelled: [`The ${this.noun} was cancelled.`],
      failed: [`The ${this.noun} failed. ${error}`, "error"],
    }[state];
    if (text !== this.#status.element.textContent) this.#status.say(text, kind);
    clearTimeout(this.#timer);
    if (state === "running") this.#timer = setTimeout(() => this.element.isConnected && this.refresh(), 1000);
  }
}
