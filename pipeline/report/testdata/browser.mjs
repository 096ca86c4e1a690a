// Run by browser_test.go, which writes the pages.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

// Every test also shows that its page asked for nothing, and neither failed nor broke its policy.
function on(name, title, options, body) {
  test(title, async () => {
    const page = await browser.newPage(options);
    const url = pathToFileURL(`${process.env.PAGES}/${name}.html`).href;
    const seen = [];
    page.on("request", (request) => seen.push(request.url()));
    page.on("console", (message) => seen.push(message.text()));
    page.on("pageerror", (error) => seen.push(error.message));
    await page.goto(url);
    await body(page, seen);
    assert.deepEqual(seen, [url]);
    await page.close();
  });
}

async function shows(page, numbers) {
  await page.locator("#showing", { hasText: `showing ${numbers.length} of` }).waitFor();
  const want = numbers.map((n) => `finding-${n}`);
  assert.deepEqual(await page.locator(".file article:visible").evaluateAll((all) => all.map((a) => a.id).toSorted()), want);
  assert.deepEqual(await page.locator(".index a:visible").evaluateAll((all) => all.map((a) => a.hash.slice(1))), want);
}

async function tabTo(page, selector) {
  for (let i = 0; i < 40; i++) {
    // oxlint-disable-next-line no-await-in-loop
    if (await page.keyboard.press("Tab").then(() => page.locator(`${selector}:focus`).count())) return;
  }
  assert.fail(`Tab never reaches ${selector}`);
}

on("complete", "filters by mouse", {}, async (page) => {
  await shows(page, [1, 2, 3, 4, 5]);
  await page.getByRole("checkbox", { name: "medium" }).click();
  await shows(page, [1, 2, 5]);
  await page.getByLabel("security-review").click();
  await shows(page, [1, 5]); // The first has a second reviewer.
  assert.equal(await page.locator(".dropped:visible").count(), 1);
  await page.getByLabel("bug-review #2").click();
  await shows(page, [1]);
  assert.equal(await page.locator(".dropped:visible").count(), 0);
  await page.getByRole("button", { name: "Show all" }).click();
  await shows(page, [1, 2, 3, 4, 5]);
});

on("complete", "filters, jumps and unfolds by keyboard", {}, async (page) => {
  await tabTo(page, "[value=high]");
  await page.keyboard.press("Space");
  await shows(page, [3, 4, 5]);
  await tabTo(page, "[value='bug-review #2']");
  await page.keyboard.press("Space");
  await shows(page, [3]);
  await tabTo(page, "[type=reset]");
  await page.keyboard.press("Enter");
  await shows(page, [1, 2, 3, 4, 5]);
  await tabTo(page, ".index [href='#finding-5']");
  await page.keyboard.press("Enter");
  await page.locator("#finding-5:focus").waitFor();
  await tabTo(page, ".dropped summary");
  await page.keyboard.press("Enter");
  assert.ok(await page.locator("#finding-dropped").isVisible());
});

const phone = { viewport: { width: 360, height: 640 } };

for (const javaScriptEnabled of [true, false]) {
  on("crowded", `a phone's first screen has the verdict and the worst finding (scripts: ${javaScriptEnabled})`, { ...phone, javaScriptEnabled }, async (page) => {
    const [verdict, worst] = await Promise.all([page.locator("h1").boundingBox(), page.locator(".worst").boundingBox()]);
    const aboveStepper = 580;
    assert.ok(verdict.y > 0 && verdict.y < worst.y && worst.y + worst.height < aboveStepper, JSON.stringify(worst));
    assert.match(await page.locator(".worst").innerText(), /HIGH\s+The discount is ten times too large.*pay\.py:3/s);
    await page.locator(".worst").click();
    assert.ok((await page.locator("#finding-1:target").boundingBox()).y < 320);
  });
}

on("complete", "every count follows the filters", {}, async (page) => {
  const counts = () => page.locator("#showing, label, .file .tag, #fixed, #dropped, #position").allInnerTexts();
  const before = await counts();
  await page.getByLabel("security-review").click();
  await page.getByRole("checkbox", { name: "low" }).click();
  assert.deepEqual((await counts()).map((text) => text.trim()), [
    "showing 3 of 5 (1 high, 2 medium)",
    "high (1 of 2)", "medium (2)", "low (0 of 1)",
    "bug-review #1 (2)", "bug-review #2 (1 of 2)", "security-review (1 of 2)",
    "Fixed 0 of 1 finding of earlier reviews",
    "3 of 4 findings", "0 of 1 finding",
    "Dropped 0 of 1 finding that did not pass",
    "3 findings",
  ]);
  assert.equal(await page.locator(".del.flagged").count(), 0);
  await page.getByRole("button", { name: "Show all" }).click();
  await shows(page, [1, 2, 3, 4, 5]);
  assert.deepEqual(await counts(), before);
  assert.equal(await page.locator(".del.flagged").count(), 1);
});

async function isAt(page, id, spoken) {
  const { y } = await page.locator(`#finding-${id}:focus`).boundingBox();
  assert.ok(y >= 0 && y < page.viewportSize().height - 100, `finding ${id} is at ${y}`);
  if (spoken) assert.equal(await page.locator("#spoken[role=status]").textContent(), spoken);
}

on("complete", "steps through the findings by key, worst first", {}, async (page) => {
  const press = (key) => page.keyboard.press(key);
  await press("j");
  await isAt(page, 1, "Finding 1 of 5");
  assert.equal(await page.getByRole("article", { name: "high: The discount is ten times too large" }).count(), 1);
  await press("k");
  await isAt(page, 1, "There is no previous finding.");
  await press("j");
  await isAt(page, 2, "Finding 2 of 5");
  assert.ok(page.url().endsWith("#finding-2"));
  await press("Alt+j").then(() => press("Meta+j")).then(() => press("Control+k")).then(() => press("Shift+j"));
  await isAt(page, 2, "Finding 2 of 5");
  await page.evaluate(() => document.body.appendChild(document.createElement("input")).focus());
  await press("j");
  assert.equal(await page.locator("body > input:focus").inputValue(), "j");
  await page.getByRole("checkbox", { name: "medium" }).click();
  await page.locator(".file > summary", { hasText: "cart.py" }).click();
  await press("j");
  await isAt(page, 5, "Finding 3 of 3");
});

on("complete", "steps by button on a phone, from a finding that a filter has hidden", phone, async (page) => {
  const button = (name) => page.getByRole("button", { name, exact: true });
  assert.ok(await button("Previous").isDisabled());
  await page.locator(".index a").nth(2).click();
  await isAt(page, 3);
  await page.getByText("Filters", { exact: true }).click();
  await page.getByRole("checkbox", { name: "medium" }).click();
  await button("Next").click();
  await isAt(page, 5, "Finding 3 of 3");
  assert.ok(await button("Next").isDisabled());
  await button("Previous").click();
  await isAt(page, 2, "Finding 2 of 3");
});

const linkTo = (page, id) => page.evaluate((hash) => location.assign(hash), `#finding-${id}`);

on("complete", "a link shows a finding that the filters hide, and only what it must beside", {}, async (page) => {
  await page.getByRole("checkbox", { name: "medium" }).click();
  await page.getByLabel("bug-review #2").click();
  await page.getByLabel("security-review").click();
  await linkTo(page, 4);
  await isAt(page, 4);
  await shows(page, [1, 3, 4, 5]);
});

on("complete", "a link finds a finding that is now merged, fixed or dropped, or says that it is gone", {}, async (page, seen) => {
  await linkTo(page, "merged");
  await isAt(page, 1);
  await linkTo(page, "fixed");
  await isAt(page, "fixed");
  await linkTo(page, "gone");
  await page.getByText("is not in this review").waitFor();
  await linkTo(page, "dropped");
  await page.reload();
  seen.pop();
  await isAt(page, "dropped");
  assert.ok(await page.getByText("is not in this review").isHidden());
});

on("complete", "reads whole with scripts off, and has no control that does nothing", { javaScriptEnabled: false }, async (page) => {
  assert.equal(await page.locator("article:visible").count(), 5);
  assert.equal(await page.locator("input:visible, button:visible, .filters:visible").count(), 0);
});

on("complete", "follows the colour scheme", { colorScheme: "light" }, async (page) => {
  const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
  assert.ok((await red()) > 200);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.ok((await red()) < 50);
});

on("complete", "its policy stops a script that is not its own", {}, async (page, seen) => {
  const refused = page.waitForEvent("console");
  await page.evaluate(() => document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" })));
  await refused;
  assert.match(seen.pop(), /Content Security Policy/);
  assert.notEqual(await page.title(), "ran");
});

for (const name of ["hostile", "incomplete"]) {
  on(name, `${name}: hostile text stays text, and fits a phone`, phone, async (page) => {
    assert.equal(await page.locator("img, script, style, a:not([href^='#'])").count(), 2);
    const quoted = page.locator(name === "hostile" ? ".row.add" : "td.path").first();
    assert.match(await quoted.innerText(), /\\x1b\[2J\\u202e<img src=x>/);
    assert.match(await page.locator(".verdict").innerText(), /<script>document.title="ran"<\/script>/);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  });
}

on("hostile", "filters by a reviewer with a hostile name", {}, async (page) => {
  await shows(page, ["0123456789ab"]);
  await page.locator("[name=reviewer]").click();
  await shows(page, []);
});

on("incomplete", "an incomplete run says so wherever it is scrolled to", {}, async (page) => {
  await page.locator("footer").scrollIntoViewIfNeeded();
  assert.ok((await page.evaluate(() => scrollY)) > 0);
  assert.equal((await page.getByRole("alert").boundingBox()).y, 0);
});

// Playwright's locators walk the whole page, which here would take longer than loading it.
on("large", "a change of 2,000 files opens", {}, async (page) => {
  const seen = await page.evaluate(() => {
    const files = document.querySelectorAll(".file");
    const last = files[files.length - 1];
    const rows = () => [...last.querySelectorAll(".row")].filter((row) => row.checkVisibility()).length;
    const folded = rows();
    last.querySelector("summary").click();
    return [files.length, document.getElementById("finding-0123456789ab").checkVisibility(), folded, rows()];
  });
  assert.deepEqual(seen, [2001, true, 0, 100]);
});
