// Signs in, and shows the page that the address names. A page keeps its state while another is shown.

import { request } from "./api.js";
import { auditsPage } from "./audits.js";
import { comparePage } from "./compare.js";
import { identifyPage } from "./identify.js";
import { peoplePage } from "./people.js";
import { sortPage } from "./sort.js";
import { capitalised, h, heading, show, Status } from "./widgets.js";

const builders = { compare: comparePage, identify: identifyPage, people: peoplePage, sort: sortPage, audits: auditsPage };
const [main, nav] = [document.querySelector("main"), document.querySelector("nav")];
let setup, current, pages = {};

function route() {
  if (!setup) return;
  const name = Object.hasOwn(builders, location.hash.slice(1)) ? location.hash.slice(1) : "compare";
  current?.leave?.();
  current = pages[name] ??= builders[name](setup);
  show(main, current.element);
  current.enter?.();
  document.title = `${capitalised(name)} · faceproof`;
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
}

function signIn() {
  if (main.querySelector("[type=password]")) return;
  current?.leave?.();
  [setup, current, pages, nav.hidden] = [null, null, {}, true];
  const status = new Status(), input = h("input", { type: "password", required: true, autocomplete: "current-password", class: "grow", "aria-label": "Token" });
  const submit = (event) => {
    event.preventDefault();
    status.during("Signing in", async () => {
      const headers = { Authorization: `Bearer ${input.value.trim().replace(/[^ -~]/g, "?")}` };
      await request("POST", "v1/session", { headers }).catch((error) => {
        throw error.status ? new Error("That is not this server's token.") : error;
      });
      await start();
    });
  };
  show(main, heading("Sign in", "Open the link that faceproof serve printed, or enter the token from FACEPROOF_TOKEN."),
    h("form", { class: "card row", onsubmit: submit }, input, h("button", { class: "primary" }, "Sign in")), status.element);
  input.focus();
}

async function start() {
  setup = await request("GET", "v1/setup");
  document.querySelector("#model").textContent = `${setup.model}, ${setup.device}`;
  nav.hidden = false;
  route();
}

addEventListener("hashchange", () => { route(); main.focus({ preventScroll: true }); });
addEventListener("signedout", signIn);
// A file that misses its place would replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
start().catch((error) => error.status !== 401 && show(main, h("p", { class: "status error" }, error.message)));
