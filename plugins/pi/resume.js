// A Pi extension that asks empanel, when Pi has given up on a request, whether to send it again. It takes
// the failed reply out of the conversation, as Pi's own retries do, so the model sees the same request.

/**
 * The parts of Pi's extension API that are used here.
 * @typedef {{sourceEntry: {id: string}, messages: {role: string}[]}} Entry
 * @typedef {{outcome: string, entries: object[], context: {contextEntries: Entry[]}}} Settling
 * @typedef {{headers?: Record<string, string>}} Reply
 * @typedef {{ui: {input(title: string, placeholder: string): Promise<string | undefined>}}} Context
 * @typedef {{on(name: string, handler: (event: Settling & Reply, context: Context) => unknown): void}} Pi
 */

/** @param {Pi} pi */
export default function resume(pi) {
  let waitMs = 0;
  pi.on("turn_start", () => {
    waitMs = 0;
  });
  // Pi's events leave out the headers.
  pi.on("after_provider_response", ({ headers = {} }) => {
    const after = headers["retry-after"] ?? "";
    waitMs = Number(headers["retry-after-ms"]) || Number(after) * 1000 || Date.parse(after) - Date.now() || 0;
  });

  pi.on("agent_before_settle", async ({ outcome, entries, context: { contextEntries } }, { ui }) => {
    const failed = contextEntries.findLastIndex(({ messages }) => messages.some(({ role }) => role === "assistant"));
    if (outcome !== "error" || failed < 0) return undefined;
    if ((await ui.input("empanel: resume", `${Math.max(0, Math.ceil(waitMs))}ms`)) !== "true") return undefined;
    const removals = contextEntries
      .slice(failed)
      .filter(({ messages }) => messages.some(({ role }) => role === "assistant" || role === "toolResult"))
      .map(({ sourceEntry }) => ({ type: "context_edit", targetId: sourceEntry.id, replacement: null }));
    return { entries: [...entries, ...removals], continue: true };
  });
}
