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
  await page.getByLabel(/^ *medium/).click();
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
  await tabTo(page, "button");
  await page.keyboard.press("Enter");
  await shows(page, [1, 2, 3, 4, 5]);
  await tabTo(page, "[href='#finding-5']");
  await page.keyboard.press("Enter");
  await page.locator("#finding-5:focus").waitFor();
  await tabTo(page, ".dropped summary");
  await page.keyboard.press("Enter");
  assert.ok(await page.locator("#dropped-1").isVisible());
});

on("complete", "needs JavaScript only for the filters", { javaScriptEnabled: false }, async (page) => {
  assert.equal(await page.locator("article:visible").count(), 5);
  assert.ok(await page.locator("form").isHidden());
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
  on(name, `${name}: hostile text stays text, and fits a phone`, { viewport: { width: 360, height: 640 } }, async (page) => {
    assert.equal(await page.locator("img, script, style, a:not([href^='#'])").count(), 2);
    assert.match(await page.locator(".row.add").first().innerText(), /^\\x1b\[2J\\u202e<img src=x>/);
    assert.match(await page.locator(".verdict").innerText(), /<script>document.title="ran"<\/script>/);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  });
}

on("hostile", "filters by a reviewer with a hostile name", {}, async (page) => {
  await shows(page, [1]);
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
    return [files.length, document.getElementById("finding-1").checkVisibility(), folded, rows()];
  });
  assert.deepEqual(seen, [2001, true, 0, 100]);
});
