//! Approvals and questions: what the agent asks, and how it is answered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ToolUse;
use crate::config::Provider;
use crate::event::ApprovalRequest;
use crate::tool_use::{asked_in, without_mark};

records! {
    /// A request as the runtime lists it. [`Request`] is the same in a handier form.
    pub struct PendingInput {
        /// The provider's id for it.
        pub request_id: String,
        /// The id to answer with. Only without one does `request_id` serve.
        pub item_id: Option<String>,
        /// Who asks: a provider, `acp` or `ade`.
        pub source: String,
        /// Whether it is an approval or a question.
        pub kind: RequestKind,
        /// Its heading.
        pub title: Option<String>,
        /// The request in words.
        pub description: Option<String>,
        /// What is asked. Claude's approvals carry a question too.
        pub questions: Vec<Question>,
        /// The answers on offer for the request as a whole.
        pub options: Vec<QuestionOption>,
        /// Whether an answer may be free text.
        pub allows_freeform: bool,
        /// Whether the turn waits for the answer.
        pub blocking: bool,
        /// Whether the agent can go on without one.
        pub can_proceed_without_answer: bool,
        /// The provider's particulars, such as the command.
        pub provider_metadata: Value,
        /// After how long the provider answers for itself.
        pub auto_resolution_ms: Option<u64>,
        /// The turn that asks.
        pub turn_id: Option<String>,
    }

    /// One question of a request.
    pub struct Question {
        /// The key of its answer.
        pub id: String,
        /// The question.
        pub question: String,
        /// A short heading.
        pub header: Option<String>,
        /// The answers on offer.
        pub options: Vec<QuestionOption>,
        /// Whether several may be chosen.
        pub multi_select: bool,
        /// Whether the answer may be free text.
        pub allows_freeform: bool,
        /// Whether the answer should be hidden as it is typed.
        pub is_secret: bool,
        /// What the agent assumes without an answer.
        pub default_assumption: Option<String>,
        /// What depends on the answer.
        pub impact: Option<String>,
    }

    /// An answer on offer.
    pub struct QuestionOption {
        /// What to show.
        pub label: String,
        /// What to answer with.
        pub value: String,
        /// More on it.
        pub description: Option<String>,
        /// Whether the agent recommends it.
        pub recommended: bool,
        /// What choosing it would look like. It is the model's text: never trust it as markup.
        pub preview: Option<String>,
        /// The format of `preview`.
        pub preview_format: Option<PreviewFormat>,
    }

    /// An approval or a question that waits for its answer.
    pub struct Request {
        /// The id to answer with.
        pub item_id: String,
        /// Another id by which it is known.
        pub logical_item_id: Option<String>,
        /// Roughly what is to be approved.
        pub kind: ApprovalKind,
        /// Whether it is an approval or a question.
        pub request_kind: RequestKind,
        /// Its heading.
        pub title: Option<String>,
        /// The request in words.
        pub description: String,
        /// What the agent is about to do. Decide by this. `None` for a question.
        pub tool_use: Option<ToolUse>,
        /// The provider's particulars.
        pub detail: Value,
        /// Who asks.
        pub provider: Provider,
        /// The turn that asks.
        pub turn_id: Option<String>,
        /// What is asked. Claude's approvals carry a question too: go by `request_kind`.
        pub questions: Vec<Question>,
        /// The answers on offer for the request as a whole.
        pub options: Vec<QuestionOption>,
        /// Whether this client can answer it on this runtime.
        pub answerable: bool,
    }
}

impl PendingInput {
    /// The id to answer with.
    pub fn id(&self) -> &str {
        self.item_id.as_deref().unwrap_or(&self.request_id)
    }
}

impl Request {
    /// The request that `event` announces. `provider` stands in if it does not say who asks.
    pub fn from_event(event: &ApprovalRequest, provider: &Provider) -> Self {
        let mut input = event.request().unwrap_or_default();
        input.item_id = Some(event.item_id.clone());
        // Some providers put what is asked straight into the particulars.
        let loose = |field: &str| event.detail.get(field).unwrap_or(&Value::Null);
        input.title = input.title.or_else(|| loose("title").as_str().map(str::to_owned));
        if input.questions.is_empty() {
            input.questions = Vec::deserialize(loose("questions")).unwrap_or_default();
        }
        if input.options.is_empty() {
            input.options = Vec::deserialize(loose("options")).unwrap_or_default();
        }
        if let Some(kind) = &event.request_kind {
            input.kind = kind.clone();
        } else if input.kind.as_str().is_empty() {
            input.kind = RequestKind::Approval;
        }
        Self::from_pending(input, Some(event), provider)
    }

    /// A listed request, filled out from the event that announced it, if that was seen.
    #[doc(hidden)]
    pub fn from_pending(
        input: PendingInput,
        event: Option<&ApprovalRequest>,
        provider: &Provider,
    ) -> Self {
        let first_question = input.questions.first().map(|first| &first.question);
        let description = [input.description.as_ref(), input.title.as_ref(), first_question]
            .into_iter()
            .chain([event.map(|event| &event.description)])
            .flatten()
            .find(|text| !text.is_empty());
        let source = Provider::from(input.source.as_str());
        let mut request = Self {
            tool_use: None,
            item_id: input.id().to_owned(),
            logical_item_id: event.and_then(|event| event.logical_item_id.clone()),
            kind: event.map_or_else(|| kind_of(&input.provider_metadata), |e| e.kind.clone()),
            description: description.cloned().unwrap_or_default(),
            detail: match (input.provider_metadata, event) {
                (Value::Null, Some(event)) => event.detail.clone(),
                (metadata, _) => metadata,
            },
            provider: if source.is_known() { source } else { provider.clone() },
            turn_id: input.turn_id.or_else(|| event?.turn_id.clone()),
            request_kind: input.kind,
            title: input.title,
            questions: input.questions,
            options: input.options,
            answerable: true,
        };
        request.remove_marks();
        request.tool_use = asked_in(&request);
        request
    }

    fn remove_marks(&mut self) {
        let Some(Value::String(tool)) = self.detail.get_mut("tool") else { return };
        let questions = self.questions.iter_mut();
        let asked = questions.flat_map(|it| it.header.iter_mut().chain([&mut it.question]));
        for text in asked.chain(&mut self.title).chain([&mut self.description]) {
            *text = without_mark(text, tool);
        }
        *tool = without_mark(tool, tool);
    }

    /// Whether `id` names this request.
    pub fn has_id(&self, id: &str) -> bool {
        self.item_id == id || self.logical_item_id.as_deref() == Some(id)
    }
}

fn kind_of(metadata: &Value) -> ApprovalKind {
    let has = |field: &str| metadata.get(field).is_some();
    match metadata["kind"].as_str().map(ApprovalKind::from) {
        Some(kind) if kind.is_known() => kind,
        _ if has("command") => ApprovalKind::Command,
        _ if has("changes") || has("path") || has("filePath") => ApprovalKind::FileChange,
        _ => ApprovalKind::ToolCall,
    }
}

/// The answer to an approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Decision {
    /// Allow it this once.
    #[serde(rename = "accept")]
    Accept,
    /// Allow it, and from now on every call of this thread with the very same
    /// [`tool_use`](Request::tool_use).
    #[serde(rename = "accept_for_session", alias = "accept_always")]
    AcceptAlways,
    /// Refuse it. The turn goes on.
    #[serde(rename = "decline", alias = "reject")]
    Reject,
    /// Withdraw the request. On Codex, a withdrawn command also interrupts the turn.
    #[serde(rename = "cancel")]
    Cancel,
}

spelt_by_serde!(Decision);

/// Answers by question id.
pub type Answers = BTreeMap<String, Answer>;

/// The answer to one question. `Debug` hides it, since a question may ask for a secret.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Answer {
    /// One choice, or free text.
    One(String),
    /// Several choices.
    Many(Vec<String>),
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Answer(..)")
    }
}

impl From<&str> for Answer {
    fn from(answer: &str) -> Self {
        Self::One(answer.to_owned())
    }
}

impl From<String> for Answer {
    fn from(answer: String) -> Self {
        Self::One(answer)
    }
}

impl From<Vec<String>> for Answer {
    fn from(answers: Vec<String>) -> Self {
        Self::Many(answers)
    }
}

/// A decision on a request, with any answers and remarks. A bare [`Decision`] converts into one.
///
/// ```
/// use ade_protocol::input::{Decision, Response};
///
/// # let question = ade_protocol::input::Question::default();
/// let answered = Response::new(Decision::Accept).answer(&question.id, "green");
/// let refused = Response::new(Decision::Reject).text("Not on the live database.");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Response {
    /// The decision. It is always sent: without one the runtime declines and discards the answers.
    #[serde(default = "accept")]
    pub decision: Decision,
    /// The answers to the request's questions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub answers: Answers,
    /// A remark for the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_text: Option<String>,
}

fn accept() -> Decision {
    Decision::Accept
}

impl Response {
    /// A response with no answers yet.
    pub fn new(decision: Decision) -> Self {
        Self { decision, answers: Answers::new(), response_text: None }
    }

    /// Answers the question with this id.
    #[must_use]
    pub fn answer(mut self, question_id: impl Into<String>, answer: impl Into<Answer>) -> Self {
        self.answers.insert(question_id.into(), answer.into());
        self
    }

    /// Adds a remark for the agent.
    #[must_use]
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.response_text = Some(text.into());
        self
    }
}

impl From<Decision> for Response {
    fn from(decision: Decision) -> Self {
        Self::new(decision)
    }
}

open_enums! {
    /// Whether a request is an approval or a question.
    pub enum RequestKind {
        Approval = "approval",
        Permissions = "permissions",
        Question = "question",
        StructuredQuestion = "structured_question",
        PlanApproval = "plan_approval",
        ModelSelection = "model_selection",
    }

    /// Roughly what is to be approved.
    pub enum ApprovalKind { Command = "command", FileChange = "file_change", ToolCall = "tool_call", }

    /// The format of an option's preview.
    pub enum PreviewFormat { Markdown = "markdown", Html = "html", }
}

impl RequestKind {
    /// Whether the request is answered with `respond` rather than `approve`.
    pub fn is_question(&self) -> bool {
        self.is_known() && !matches!(self, Self::Approval | Self::Permissions)
    }
}

/// Lets a request handler return a bare decision.
impl From<Decision> for Option<Response> {
    fn from(decision: Decision) -> Self {
        Some(decision.into())
    }
}
