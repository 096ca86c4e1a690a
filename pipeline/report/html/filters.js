/**
 * Hides what the checkboxes leave out. A finding stays while any one of its reviewers is ticked.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} status
 */
function filter(form, status) {
  const ticked = new FormData(form);
  const severities = ticked.getAll("severity");
  const reviewers = ticked.getAll("reviewer");
  /** @type {NodeListOf<HTMLElement>} */
  const items = document.querySelectorAll("[data-severity]");
  for (const item of items) {
    const finders = item.dataset.reviewers;
    const byTicked = !finders || finders.split("\n").some((name) => reviewers.includes(name));
    item.hidden = !byTicked || !severities.includes(item.dataset.severity ?? "");
  }
  const shown = document.querySelectorAll(".index li:not([hidden])").length;
  const all = document.querySelectorAll(".index li").length;
  const dropped = document.querySelectorAll(".dropped[hidden]").length;
  status.textContent = `showing ${shown} of ${all}` + (dropped ? `; ${dropped} dropped hidden` : "");
}

const filters = document.querySelector("form");
const showing = document.getElementById("showing");
if (filters && showing) {
  filters.hidden = false;
  filters.addEventListener("change", () => filter(filters, showing));
  // The boxes are ticked again only after this event.
  filters.addEventListener("reset", () => setTimeout(() => filter(filters, showing)));
  filter(filters, showing);
}
