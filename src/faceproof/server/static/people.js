// People: search the gallery, enrol, and correct it.

import { namesLike, request, upload, withQuery } from "./api.js";
import { askName, button, confirm, counted, dropZone, emptyState, h, heading, pager, show, Status } from "./widgets.js";

const PAGE = 50, FACES_PAGE = 60;

export function peoplePage(setup) {
  const status = new Status(), listStatus = new Status(), problems = h("ul", { class: "stack" });
  const names = h("div"), detail = h("div", { tabindex: -1 });
  const search = h("input", { type: "search", class: "grow", placeholder: "Search", "aria-label": "Search by name", oninput: () => list(0) });
  const zone = dropZone("Enrol someone", "Drop their photos here, or choose files", enrolSomeone, { multiple: true });
  let offset = 0, chosen = null, doubts = null;

  function list(first = offset) {
    return listStatus.during("", async (isCurrent) => {
      const { people, total } = await request("GET", withQuery("v1/people", { search: search.value, offset: first, limit: PAGE }));
      if (!isCurrent()) return;
      if (first && !people.length) return list(0);
      offset = first;
      const pick = (person) => async () => {
        [chosen, doubts] = [person.id, null];
        await change("", () => "");
        detail.focus();
      };
      show(names, h("ul", { class: "names" }, people.map((person) => h("li", {},
        button([h("span", {}, person.name), h("small", {}, counted(person.faces, "face"))], pick(person), { "aria-current": String(person.id === chosen) })))),
      pager(offset, PAGE, total, list));
      if (chosen == null && !doubts) invite(total > 0 || search.value);
      return !total && search.value ? "Nobody's name contains that." : "";
    });
  }

  function invite(hasPeople) {
    show(detail, hasPeople
      ? emptyState("Choose a person", h("p", {}, "You can then see their faces, add photos, and correct mistakes."))
      : emptyState("Nobody is enrolled yet", h("p", {}, "Drop a few photos of one person on “Enrol someone”, and give their name.")));
  }

  // Make a change, and show the gallery as it is afterwards, also if the change failed.
  function change(text, work) {
    show(problems);
    return status.during(text, async () => {
      try {
        return await work();
      } finally {
        if (doubts) showDoubts();
        else if (chosen != null) await showPerson(0);
        await list();
      }
    });
  }

  async function showPerson(first) {
    const asked = chosen;
    const person = await request("GET", `v1/people/${asked}`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (asked !== chosen) return;
    if (!person) return (chosen = null);
    const more = dropZone("Add photos", "Drop more photos of this person here", (files) => enrol(person.name, files), { multiple: true });
    const faces = person.faces.slice(first, first + FACES_PAGE).map((face) => h("li", {},
      picture(face), h("small", { title: face.path }, `Face ${face.id}: ${face.path.split(/[\\/]/).at(-1)}`), h("div", { class: "row" }, faceButtons(face))));
    show(detail, h("section", { class: "card stack" },
      h("div", { class: "row" }, h("h2", { class: "grow" }, person.name), button("Rename", () => rename(person)),
        button("Merge", () => merge(person)), button("Erase", () => erasePerson(person), { class: "danger" })),
      h("ul", { class: "faces" }, faces), pager(first, FACES_PAGE, person.faces.length, showPerson), more.element,
      !setup.keeps_crops && h("small", {}, "Uploads are not kept. To see their faces here, start the server with --keep-crops.")));
  }

  function faceButtons(face, suggested) {
    const settle = () => { doubts &&= doubts.filter((doubt) => doubt.id !== face.id); };
    const move = async () => {
      const name = await askName(`Move face ${face.id}`, { text: "Whose face is it? The person may be new.", action: "Move", value: suggested, suggest: namesLike });
      if (name) change("Moving", () => request("PATCH", `v1/faces/${face.id}`, { json: { name } }).then(settle).then(() => `Moved face ${face.id} to ${name}.`));
    };
    const erase = async () => {
      if (!(await confirm(`Erase face ${face.id}?`, `It is erased from ${face.name} for good. The photo itself is not touched.`, "Erase"))) return;
      change("Erasing", () => request("DELETE", `v1/faces/${face.id}`).then(settle).then(() => `Erased face ${face.id}.`));
    };
    return [button("Move", move, { "aria-label": `Move face ${face.id}` }), button("Erase", erase, { class: "danger", "aria-label": `Erase face ${face.id}` })];
  }

  async function rename({ id, name: old }) {
    const name = await askName(`Rename ${old}`, { action: "Rename", value: old });
    if (name) change("Renaming", () => request("PATCH", `v1/people/${id}`, { json: { name } }).then(() => `Renamed ${old} to ${name}.`));
  }

  async function merge({ id, name: old }) {
    const name = await askName(`Merge ${old} into`, { text: "That person gets all the faces, and keeps their name.", action: "Merge", suggest: namesLike });
    if (!name) return;
    change("Merging", async () => {
      const into = await idOf(name);
      if (into == null) throw new Error(`Nobody is called ${name}. To change a name, use Rename.`);
      chosen = (await request("POST", `v1/people/${id}/merge`, { json: { into } })).id;
      return `Merged ${old} into ${name}.`;
    });
  }

  async function erasePerson({ id, name, faces }) {
    if (!(await confirm(`Erase ${name}?`, `The name and ${counted(faces.length, "face")} are erased for good. The photos themselves are not touched.`, "Erase"))) return;
    change("Erasing", () => request("DELETE", `v1/people/${id}`).then(() => `Erased ${name}.`));
  }

  async function enrolSomeone(files) {
    const name = await askName(`Who is in ${files.length === 1 ? "this photo" : `these ${files.length} photos`}?`, {
      text: "Enrol only people who have agreed to it.", action: "Enrol", suggest: namesLike,
    });
    if (name) enrol(name, files);
  }

  function enrol(name, files) {
    change("Enrolling", async () => {
      let added = 0;
      const note = (text) => text && problems.append(h("li", { class: "warning" }, text));
      for (const [index, file] of files.entries()) {
        status.say(`Enrolling photo ${index + 1} of ${files.length}`, "busy");
        try {
          const [face] = (await upload(setup, "v1/faces", { name, file })).added;
          added += Boolean(face);
          note(face ? face.warning : `${file.name} was enrolled already.`);
        } catch (error) {
          note(error.message);
        }
      }
      [chosen, doubts] = [await idOf(name), null];
      return `Enrolled ${counted(added, "face")} of ${name}.`;
    });
  }

  function check() {
    change("Comparing all faces", async () => {
      [chosen, doubts] = [null, (await request("GET", "v1/doubts")).doubts];
    });
  }

  function showDoubts() {
    if (!doubts.length) return show(detail, emptyState("No face is doubted", h("p", {}, "There is nothing left to look at.")));
    const keep = (doubt) => () => change("", () => { doubts = doubts.filter((other) => other !== doubt); });
    show(detail, h("section", { class: "card" }, h("h2", {}, `${counted(doubts.length, "face")} may be under the wrong name`),
      h("ul", {}, doubts.slice(0, 10).map((doubt) => h("li", { class: "doubt stack" }, h("p", {}, doubt.reason),
        h("div", { class: "crops" }, h("figure", {}, picture(doubt), h("figcaption", { class: "bad" }, "Doubted")),
          [doubt.name, doubt.other?.name].filter(Boolean).map((name) => examples(name, doubt.id))),
        h("div", { class: "row" }, faceButtons(doubt, doubt.other?.name), button("Leave it", keep(doubt))))))));
  }

  function examples(name, otherThan) {
    const element = h("div", { class: "contents" });
    idOf(name).then((id) => request("GET", `v1/people/${id}`)).then(({ faces }) => show(element,
      faces.filter((face) => face.id !== otherThan).slice(0, 2).map((face) => h("figure", {}, picture(face), h("figcaption", {}, name)))),
    () => element.remove());
    return element;
  }

  const side = h("section", { class: "card stack" }, h("div", { class: "row" }, search), listStatus.element, names, zone.element,
    h("div", { class: "row" }, button("Check for mistakes", check, { class: "grow" })));
  const element = h("div", {}, heading("People", "Everyone whom this gallery knows."), status.element, problems, h("div", { class: "columns list-first" }, side, detail));
  return { element, enter: () => change("", () => "") };
}

async function idOf(name) {
  const { people } = await request("GET", withQuery("v1/people", { search: name, limit: 1000 }));
  return people.find((person) => person.name.normalize() === name.normalize())?.id ?? null;
}

function picture(face) {
  const missing = h("span", { class: "missing" }, "No picture: no crop was kept, and the photo is not there.");
  if (!face.has_crop && face.path.startsWith("<")) return missing;
  const image = h("img", { class: "face", loading: "lazy", src: `v1/faces/${face.id}/picture`, alt: `Face ${face.id}`, onerror: () => image.replaceWith(missing) });
  return image;
}
