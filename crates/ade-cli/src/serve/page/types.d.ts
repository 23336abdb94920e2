// What the bridge and `/markdown` send, as far as the page reads it. This file is not served.

export type Failure = { message: string; code?: string; kind?: string; cause?: unknown };
export type Choice = { provider: string; model: string };
export type ModelSelection = { modelId: string; provider: string; displayName?: string | null };

export type Summary = {
  key: string;
  title: string | null;
  model: string;
  modelSelection: ModelSelection | null;
  status: string;
  awaitingInput: boolean;
  archived: boolean;
  updatedAt: string;
};

export type State = {
  running?: boolean;
  title?: string | null;
  model?: ModelSelection;
  usage?: Record<string, number>;
  retry?: { attempt?: number; maxRetries?: number; errorStatus?: number | null; detail?: string | null } | null;
};

/** `ToolUse`. Which fields it has depends on `type`. */
export type ToolUse = {
  type: string;
  paths?: string[];
  arguments?: unknown;
} & Partial<Record<"command" | "cwd" | "path" | "pattern" | "diff" | "url" | "query" | "server" | "tool" | "prompt" | "name", string>>;

export type Tool = {
  toolUse: ToolUse;
  kind: string;
  name: string;
  args: any;
  text: string;
  result: any;
  exitCode: number | null;
  status: string;
};

export type Option = { value: string; label: string; description?: string };
export type Question = {
  id?: string;
  question: string;
  options: Option[];
  multiSelect?: boolean;
  allowsFreeform?: boolean;
  isSecret?: boolean;
};
export type Request = {
  itemId: string;
  turnId?: string;
  requestKind: string;
  description: string;
  toolUse?: ToolUse;
  detail: unknown;
  options: Option[];
  questions: Question[];
};

/** `Row`. The fields of `body` are those of the `RowBody` that its `type` names. */
export type Row = { id: string; timestamp: string; turnId: string | null; body: { type: string } & Record<string, any> };
export type Change = { op: "add" | "replace" | "append" | "remove"; row?: Row; id?: string; text?: string };

/** The thread that a row is drawn for. `changes` has the kind of each file's latest change. */
export type Place = { key: string; cwd: string; changes: Map<string, string> };
/** A row on the page. One that can grow cheaply has `append`. */
export type Drawn = { node: ChildNode; append?: (text: string) => void };

/** A message on its way. One with `creates` makes its thread, and one with `sentAt` has left. */
export type Outgoing = { key: string; text: string; files: File[]; creates?: Partial<Choice>; sentAt?: number };

/** Text, the start of an element with its one particular, or the end of one. */
export type Token = string | [name: string, particular: string] | null;
export type Parsed = { settled: Token[]; settledLength: number; open: Token[]; definesLinks: boolean };
