// Audits: start one, watch it, and open earlier reports.

import { request } from "./api.js";
import { button, emptyState, h, heading, JobPanel, show, Status } from "./widgets.js";

export function auditsPage(setup) {
  const status = new Status(), listStatus = new Status(), reportsView = h("div");
  const act = (text, method, path, json) => status.during(text, () => request(method, path, { json }).finally(refresh));
  const job = new JobPanel("audit", () => act("Cancelling", "DELETE", "v1/audits/job"), refresh);
  const starts = [
    button("Start a quick audit", () => act("Starting", "POST", "v1/audits", { quick: true }), { class: "primary" }),
    button("Start a full audit", () => act("Starting", "POST", "v1/audits", { quick: false })),
  ];
  let shown = "";

  function refresh() {
    return listStatus.during("", async (isCurrent) => {
      const { job: state, reports } = await request("GET", "v1/audits");
      if (!isCurrent()) return;
      job.update(state);
      for (const start of starts) start.disabled = state.state === "running";
      const page = JSON.stringify([reports, starts[0].disabled]);
      if (page === shown) return;
      shown = page;
      const invitation = emptyState("No reports yet", h("p", {}, "A quick audit takes a minute or two, and a full one several times as long."));
      show(reportsView, reports.length ? reports.map(card) : setup.data && !starts[0].disabled && invitation);
    });
  }

  const top = setup.data
    ? h("section", { class: "card" }, h("div", { class: "row" },
      h("p", { class: "grow" }, "Audit ", h("strong", {}, setup.model), " on the photos of ", h("strong", {}, setup.data), "."), starts), job.element)
    : emptyState("No photos to audit on", h("p", {}, "Name a folder with a sub-folder for each person when you start the server: ",
      h("code", {}, "faceproof serve DB --data FOLDER")));
  const title = heading("Audits", "Measure where the model fails: under masks, blur, poor light and more.");
  return { element: h("div", {}, title, top, status.element, listStatus.element, reportsView), enter: refresh };
}

function card({ id, finished, recommendation: [decision, ...reasons] }) {
  const when = new Date(1000 * finished).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return h("section", { class: "card" },
    h("div", { class: "row" }, h("h2", { class: "grow" }, when),
      h("a", { class: "button", href: `v1/audits/${encodeURIComponent(id)}/report`, target: "_blank" }, "Open the report")),
    h("p", {}, decision), reasons.map((reason) => h("p", { class: "soft" }, reason)));
}
