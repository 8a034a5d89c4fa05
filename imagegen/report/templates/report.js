"use strict";
const images = new Map(Object.entries(JSON.parse(document.getElementById("data").textContent)));
const all = (selector) => [...document.querySelectorAll(selector)];
const [search, clear, dialog] = ["#search", "#clear", "dialog"].map((selector) => document.querySelector(selector));
const finding = (number) => document.getElementById(`finding-${number}`);
const chosen = { verdict: null, finding: null };

// Strings become text nodes, so nothing from a matrix is ever parsed as HTML.
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const shown = new Set();
  for (const [id, image] of images) {
    image.words ??= [id, ...image.refs, ...image.cell, ...image.findings.map((n) => finding(n).dataset.rule)]
      .join(" ").toLowerCase();
    const matches = words.every((word) => image.words.includes(word))
      && (chosen.verdict === null || image.verdict === chosen.verdict)
      && (chosen.finding === null || image.findings.includes(chosen.finding));
    if (matches) shown.add(id);
  }
  for (const cell of all(".cell")) cell.classList.toggle("dim", !shown.has(cell.dataset.id));
  for (const row of all("tr[data-id]")) row.hidden = !shown.has(row.dataset.id);
  for (const chip of all("[data-verdict]")) chip.setAttribute("aria-pressed", chip.dataset.verdict === chosen.verdict);
  clear.hidden = !words.length && chosen.verdict === null && chosen.finding === null;
  clear.textContent = `${shown.size} of ${images.size} shown · clear`;
}

function waterfall(steps) {
  const first = Math.min(...steps.map((step) => step[2]));
  const whole = Math.max(...steps.map((step) => step[2] + step[3])) - first || 1;
  return make("div", "steps", steps.map(([phase, name, started, seconds, state, time]) => {
    const bar = make("i", `phase-${state === "failed" ? state : phase}`);
    Object.assign(bar.style, { left: `${(100 * (started - first)) / whole}%`, width: `${(100 * seconds) / whole}%` });
    return [
      make("small", "", phase),
      Object.assign(make("code", "", name), { title: name }),
      make("div", "track", bar),
      make("span", `status ${state}`, state === "done" ? time : state),
    ];
  }));
}

function open(id) {
  const image = images.get(id);
  if (!image) return dialog.close();
  const pairs = (entries) => make("dl", "pairs", entries.map(([key, text]) => [make("dt", "", key), make("dd", "", text)]));
  const part = (title, content) => content && [make("h4", "", title), content];
  const findings = image.findings.map((number) => {
    const copy = finding(number).cloneNode(true);
    copy.removeAttribute("id");
    copy.querySelector("button").remove();
    return copy;
  });
  dialog.replaceChildren(make("div", "",
    Object.assign(make("button", "close", "×"), { ariaLabel: "Close" }),
    make("h2", "", id, make("span", `severity ${image.verdict}`, image.verdict)),
    image.refs.map((ref) => make("p", "meta", make("code", "", ref))),
    part("Findings", findings.length && findings),
    part("Last build", image.build && [
      make("p", "", image.build),
      image.reason && make("p", "reason", image.reason),
      image.steps.length && waterfall(image.steps),
    ]),
    part("Tried in a container", image.checks?.length && pairs(image.checks.map((c) => [c.name, `${c.status}: ${c.detail}`]))),
    part("Settings", pairs(image.settings)),
  ));
  if (!dialog.open) dialog.showModal();
  history.replaceState(null, "", `#image=${id}`);
}

function sort(button) {
  const heading = button.parentElement;
  const sign = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
  const value = (row) => sign * Number(row.dataset[button.dataset.sort]);
  for (const other of all("[aria-sort]")) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
  document.querySelector(".builds tbody").append(...all("tr[data-id]").sort((a, b) => value(a) - value(b)));
}

document.addEventListener("click", ({ target }) => {
  if (target === dialog || target.closest(".close")) return dialog.close();
  const control = target.closest("[data-id], [data-sort], [data-verdict], [data-finding], #clear");
  if (!control) return;
  const { id, sort: column, verdict, finding: number } = control.dataset;
  if (id) return open(id);
  if (column) return sort(control);
  if (!verdict) search.value = "";
  chosen.verdict = verdict && verdict !== chosen.verdict ? verdict : null;
  chosen.finding = number ? Number(number) : null;
  filter();
  if (number) document.querySelector(".cell:not(.dim)").scrollIntoView({ block: "center" });
});
const follow = () => open(new URLSearchParams(location.hash.slice(1)).get("image"));
dialog.addEventListener("close", () => dialog.open || history.replaceState(null, "", location.href.split("#")[0]));
search.addEventListener("input", filter);
addEventListener("hashchange", follow);
search.hidden = false;
follow();
