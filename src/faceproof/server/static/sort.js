// Sort: group a folder's faces by person, then name, merge, split and enrol the groups.

import { namesLike, request, withQuery } from "./api.js";
import { askName, button, counted, emptyState, h, heading, JobPanel, pager, show, Status } from "./widgets.js";

const PAGE = 20;

export function sortPage(setup) {
  const title = heading("Sort", "Sort unlabelled photos by person. The photos stay where they are.");
  if (!setup.photos) {
    const command = h("code", {}, "faceproof serve DB --photos FOLDER");
    return { element: h("div", {}, title, emptyState("No folder to sort", h("p", {}, "Name it when you start the server: ", command))) };
  }
  const status = new Status(), listStatus = new Status(), groupsView = h("div"), problems = h("ul", { class: "stack" });
  const job = new JobPanel("sorting", () => act("Cancelling", () => request("DELETE", "v1/groups/job")), refresh);
  const start = button("Sort the photos", () => act("Starting", () => request("POST", "v1/groups")), { class: "primary" });
  let offset = 0, shown = "", groupNames = [];

  function refresh() {
    return listStatus.during("", async (isCurrent) => {
      const { job: state, groups, total } = await request("GET", withQuery("v1/groups", { offset, limit: PAGE }));
      if (!isCurrent()) return;
      if (offset && !groups.length) return turnTo(0);
      job.update(state);
      start.disabled = groupsView.inert = state.state === "running";
      start.textContent = total ? "Sort new photos" : "Sort the photos";
      groupNames = groups.map((group) => group.name);
      const page = JSON.stringify([groups, total, start.disabled]);
      if (page === shown) return;
      shown = page;
      const invitation = emptyState("No groups yet", h("p", {}, "Choose “Sort the photos”. Each person then gets a group, which you can name and enrol."));
      show(groupsView, total ? [groups.map(card), h("p"), pager(offset, PAGE, total, turnTo)] : !start.disabled && invitation);
    });
  }

  function turnTo(first) {
    offset = first;
    return refresh();
  }

  function act(text, work) {
    show(problems);
    return status.during(text, () => work().finally(refresh));
  }

  function card({ name, faces, crops }) {
    const path = (route, more) => withQuery(route, { group: name, ...more });
    const tiles = h("div", { class: "crops" }), ticked = () => [...tiles.querySelectorAll(":checked")].map((box) => box.value);
    const showCrops = (files) => show(tiles, files.map((crop) => h("label", {},
      h("input", { type: "checkbox", value: crop, "aria-label": crop, onchange: () => { split.disabled = !ticked().length; } }),
      h("img", { class: "face", loading: "lazy", alt: "", src: path("v1/group/crop", { crop }) }))));
    const suggest = async (text) => [...new Set([...groupNames.filter((other) => other !== name), ...await namesLike(text)])];

    async function regroup(title, text, action, some) {
      const target = await askName(title, { text, action, suggest });
      if (!target) return null;
      let group = null;
      await act("Moving the faces", async () => {
        group = await request("PATCH", path("v1/group"), { json: { name: target, crops: some } });
        return `${group.name} now has ${counted(group.faces, "face")}.`;
      });
      return group?.name;
    }

    async function enrol() {
      const group = /^person-\d+$/.test(name) ? await regroup("Who is this?", "A group needs a name to be enrolled.", "Enrol") : name;
      if (!group) return;
      act(`Enrolling ${group}`, async () => {
        const { added, skipped, failed } = await request("POST", withQuery("v1/group/enrol", { group }));
        const notes = [...failed.map((one) => one.error), ...added.map((face) => face.warning)].filter(Boolean);
        show(problems, notes.slice(0, 5).map((text) => h("li", { class: "warning" }, text)));
        return `Enrolled ${counted(added.length, "face")} of ${group}; ${skipped.length} already stored, ${failed.length} failed.`;
      });
    }

    const split = button("Split off", () => regroup("Move the ticked faces to", "Name a new group, or one that exists.", "Move", ticked()), { disabled: true });
    const all = faces > crops.length && button(`Show all ${faces}`, () => status.during("", async () => {
      showCrops((await request("GET", path("v1/group"))).crops);
      split.disabled = true;
      all.remove();
    }));
    showCrops(crops);
    return h("section", { class: "card stack", "aria-label": name },
      h("div", { class: "row" }, h("h2", { class: "grow" }, name, " ", h("small", {}, counted(faces, "face"))),
        button("Name or merge", () => regroup(`Name ${name}`, "If another group has that name, the two are merged.", "Save")), split, button("Enrol", enrol)),
      tiles, all);
  }

  const top = h("section", { class: "card" },
    h("div", { class: "row" }, h("p", { class: "grow" }, "The folder is ", h("strong", {}, setup.photos), ". Tick faces to split them off their group."), start), job.element);
  return { element: h("div", {}, title, top, h("div", { class: "pinned" }, status.element, listStatus.element, problems), groupsView), enter: refresh };
}
