// A failure as a sentence and what to do, with the provider's own words folded away.

import { el, folded } from "./dom.js";

/** The first that fits a failure's words. @type {[RegExp, string][]} */
const SENTENCES = [
  [/disk.*\b(free|full)\b|disk_full/is, "The disk is nearly full. Make room, then retry."],
  [/\b40[13]\b|unauthori[sz]ed|authenticat|logged out|api.key/i, "The provider did not accept your sign-in. Sign in again, then retry."],
  [/\b429\b|rate.?limit|usage.?limit|quota/i, "The provider's limit is reached. Retry later, or choose another model."],
  [/context.(window|length)|too long|too many tokens/i, "This is too long for the model. Send less, or begin a new chat."],
  [/\b5\d\d\b|overloaded|high demand|internal.?server/i, "The model's service has a fault. Retry in a moment, or choose another model."],
  [/\b4\d\d\b|invalid_request/i, "The model's service refused the request. Edit the message, or choose another model."],
  [/connect|network|timed out/i, "The model could not be reached. Check the connection, then retry."],
];

/** @type {(sentence: string, details?: string) => HTMLElement} */
export const problem = (sentence, details) => el("div.problem", {}, el("p", {}, sentence), details && folded(details));

/** @param {{message?: string, detail?: string, errorInfo?: any}} failure */
export function explain({ message, detail, errorInfo }) {
  const details = [message, detail].filter(Boolean).join("\n\n");
  const program = errorInfo?.agentCli;
  if (program?.category === "missing") {
    return problem(`${program.displayName} is not installed. Install it, then retry.`, `${program.installCommand}\n\n${details}`);
  }
  if (program) return problem(`${program.displayName} is not signed in. Run “${program.authCommand}” in a terminal, then retry.`, details);
  const { title, body, nextAction } = errorInfo?.presentation ?? {};
  const sentences = [title, body, nextAction].filter((it) => it && typeof it === "string");
  if (sentences.length) return problem(sentences.map((it) => it.replace(/[^.!?]$/, "$&.")).join(" "), details);
  const words = `${errorInfo?.code ?? ""} ${details.slice(0, 2000)}`;
  const fitting = SENTENCES.find(([pattern]) => pattern.test(words));
  return problem(fitting?.[1] ?? "Something went wrong. Retry, or look at the details.", details);
}

/** What the provider is doing while it shows nothing. @param {import("./types").State["retry"]} retry */
export function retrying({ attempt, maxRetries, errorStatus, detail }) {
  const advice = "Wait, or stop and choose another model.";
  if (attempt === undefined) return `The model's request failed. ${detail?.replace(/\.$/, "") ?? "Trying again"}. ${advice}`;
  const cause = errorStatus === 429 ? "The provider's limit is reached" : errorStatus ? "The model's service has a fault" : "The model cannot be reached";
  return `${cause}. Trying again (${attempt} of ${maxRetries}). ${advice}`;
}
