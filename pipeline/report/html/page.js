// Filters the findings, and steps through them. The page reads whole without this.

/**
 * @param {string} selector
 * @param {ParentNode} scope
 * @returns {HTMLElement[]}
 */
const all = (selector, scope = document) => Array.from(scope.querySelectorAll(selector));

const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const boxes = Array.from(form.querySelectorAll("input"));
const [showing, position, spoken, missing] = ["showing", "position", "spoken", "missing"].map((id) => all(`#${id}`)[0]);
const [stepper, previous, next] = all(".stepper, .stepper button");
const [items, marked, shares] = ["[data-severity]", "[data-findings]", ".of"].map((selector) => all(selector));
// The findings in the order of the list, which has the worst first.
const cards = all(".index a").flatMap((link) => document.getElementById(link.dataset.card ?? "") ?? []);
let current = -1;

/** @param {HTMLElement} item */
const findersOf = (item) => item.dataset.reviewers?.split("\n").filter(Boolean) ?? [];

/** @param {HTMLElement} item */
const isShown = (item) => !item.hidden;

/**
 * @param {HTMLInputElement} box
 * @param {HTMLElement} item
 */
const isAbout = (box, item) =>
  box.name === "severity" ? item.dataset.severity === box.value : findersOf(item).includes(box.value);

/**
 * Returns the findings that a count on the page is of.
 * @param {HTMLElement} share
 */
function countedBy(share) {
  const box = share.closest("label")?.querySelector("input");
  if (box) return cards.filter((card) => isAbout(box, card));
  const file = share.closest(".file");
  return all(file ? "article" : ".dropped, tr[data-severity]", file ?? share.closest("section") ?? document);
}

/** Hides what the checkboxes leave out. A finding stays while any one of its reviewers is ticked. */
function filter() {
  for (const item of items) {
    const ticked = new Set(boxes.filter((box) => box.checked && isAbout(box, item)).map((box) => box.name));
    item.hidden = !ticked.has("severity") || (!ticked.has("reviewer") && findersOf(item).length > 0);
  }
  for (const row of marked) {
    const ids = row.dataset.findings?.split(" ") ?? [];
    row.classList.toggle("flagged", ids.some((id) => !document.getElementById(id)?.hidden));
  }
  for (const share of shares) {
    const counted = countedBy(share);
    share.textContent = counted.every(isShown) ? "" : `${counted.filter(isShown).length} of `;
  }
  const shown = cards.filter(isShown);
  const levels = boxes
    .filter((box) => box.name === "severity")
    .map((box) => `${shown.filter((card) => isAbout(box, card)).length} ${box.value}`)
    .filter((level) => !level.startsWith("0 "));
  const which = shown.length < cards.length && levels.length ? ` (${levels.join(", ")})` : "";
  showing.textContent = cards.length ? `showing ${shown.length} of ${cards.length}${which}` : "";
  showPosition();
}

/**
 * Returns the nearest finding that is shown, after or before the current one.
 * @param {1 | -1} step
 */
function neighbour(step) {
  return step > 0 ? cards.slice(current + 1).find(isShown) : cards.slice(0, Math.max(current, 0)).findLast(isShown);
}

function showPosition() {
  const shown = cards.filter(isShown);
  const at = shown.indexOf(cards[current]);
  const total = shown.length === 1 ? "1 finding" : `${shown.length} findings`;
  position.textContent = at < 0 ? total : `${at + 1} of ${shown.length}`;
  // They keep their place in the order of the Tab key, which a disabled button loses.
  previous.setAttribute("aria-disabled", String(!neighbour(-1)));
  next.setAttribute("aria-disabled", String(!neighbour(1)));
  stepper.hidden = cards.length === 0;
}

/**
 * Brings a finding into view, out of any fold and any filter.
 * @param {HTMLElement} card
 */
function visit(card) {
  if (card.hidden) {
    const own = boxes.filter((box) => isAbout(box, card));
    const byReviewer = own.some((box) => box.name === "reviewer" && box.checked);
    for (const box of own) box.checked ||= box.name === "severity" || !byReviewer;
    filter();
  }
  for (let fold = card.closest("details"); fold; fold = fold.parentElement?.closest("details") ?? null) fold.open = true;
  card.focus({ preventScroll: true });
  card.scrollIntoView();
  select(card);
}

/** @param {HTMLElement} card */
function select(card) {
  if (!cards.includes(card)) return;
  current = cards.indexOf(card);
  showPosition();
}

/** @param {1 | -1} step */
function go(step) {
  const card = neighbour(step);
  if (!card) {
    spoken.textContent = step > 0 ? "There is no next finding." : "There is no previous finding.";
    return;
  }
  visit(card);
  history.replaceState(null, "", `#${card.id}`);
  spoken.textContent = `Finding ${position.textContent}`; // The focus reads out its title.
}

/** @param {string} hash */
function follow(hash) {
  const card = document.getElementById(hash.slice(1))?.closest("[data-severity]");
  missing.hidden = Boolean(card) || !hash.startsWith("#finding-");
  if (card instanceof HTMLElement) visit(card);
}

form.addEventListener("change", filter);
// The boxes are ticked again only after this event.
form.addEventListener("reset", () => setTimeout(filter));
previous.addEventListener("click", () => go(-1));
next.addEventListener("click", () => go(1));
addEventListener("hashchange", () => follow(location.hash));
addEventListener("click", ({ target }) => {
  // A link to the address that the page already has changes no hash.
  const link = target instanceof Element && target.closest("a");
  if (link && link.hash === location.hash) follow(link.hash);
});
addEventListener("focusin", ({ target }) => {
  const card = target instanceof Element && target.closest("article");
  if (card) select(card);
});
addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.matches(":read-write, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
  if (event.key === "j" || event.key === "k") go(event.key === "j" ? 1 : -1);
});

const filters = /** @type {HTMLDetailsElement} */ (form.closest("details"));
filters.hidden = boxes.length === 0;
filters.open = !matchMedia("(max-width: 40rem)").matches;
filter();
follow(location.hash);
