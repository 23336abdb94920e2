//! Token counts, as each provider reports them. [`UsageFold`] adds them up.
//!
//! [`UsageFold`]: crate::transcript::UsageFold

payloads! {
    /// A turn's tokens so far. Each replaces the one before.
    pub struct Tokens {
        /// Tokens read by the model.
        pub input_tokens: Option<u64>,
        /// Tokens written by the model.
        pub output_tokens: Option<u64>,
        /// `input_tokens` under its older name.
        pub input: Option<u64>,
        /// `output_tokens` under its older name.
        pub output: Option<u64>,
        /// Tokens read from the prompt cache.
        pub cache_read_tokens: Option<u64>,
        /// Tokens written to the prompt cache.
        pub cache_write_tokens: Option<u64>,
        /// Tokens spent on reasoning.
        pub reasoning_tokens: Option<u64>,
        /// The size of the model's context.
        pub context_window: Option<u64>,
    }

    /// Codex's tokens, after each request to the model.
    pub struct CodexTokenUsage {
        /// The counts.
        pub usage: CodexUsage,
    }

    /// How full the context is. This is not spend: never add it up.
    pub struct ContextUsage {
        /// The measurement.
        pub usage: ContextFill,
        /// What prompted it.
        pub origin: Option<ContextOrigin>,
        /// Whether it can be relied on.
        pub state: Option<ContextState>,
        /// Its number among the session's measurements.
        pub sample_id: Option<u64>,
        /// When it was taken.
        pub captured_at: Option<String>,
    }
}

records! {
    /// The tokens of one turn or request.
    pub struct TokenCounts {
        /// Tokens read by the model. Codex includes cached ones; Claude and OpenCode do not.
        pub input_tokens: Option<u64>,
        /// Tokens written by the model.
        pub output_tokens: Option<u64>,
        /// Codex's sum of the two.
        pub total_tokens: Option<u64>,
        /// Tokens read from the prompt cache.
        pub cache_read_tokens: Option<u64>,
        /// Tokens written to the prompt cache, as Claude names them.
        pub cache_creation_tokens: Option<u64>,
        /// Tokens written to the prompt cache, as Codex names them.
        pub cache_write_tokens: Option<u64>,
        /// Tokens written to the one-hour cache.
        pub cache_write1h_tokens: Option<u64>,
        /// Tokens spent on reasoning.
        pub reasoning_tokens: Option<u64>,
        /// The part of the output spent on thinking.
        pub thinking_tokens: Option<u64>,
        /// The size of the model's context.
        pub context_window: Option<u64>,
        /// How much of it is in use.
        pub context_tokens: Option<u64>,
        /// How many requests the counts cover.
        pub request_count: Option<u64>,
    }

    /// The counts of a [`CodexTokenUsage`].
    pub struct CodexUsage {
        /// Codex's own id for the conversation.
        pub thread_id: Option<String>,
        /// The turn.
        pub turn_id: Option<String>,
        /// Everything that this Codex conversation has used.
        pub total: Option<TokenCounts>,
        /// The latest request alone.
        pub last: Option<TokenCounts>,
        /// The size of the model's context.
        pub model_context_window: Option<u64>,
    }

    /// The measurement of a [`ContextUsage`].
    pub struct ContextFill {
        /// Tokens in the context.
        pub total_tokens: u64,
        /// Tokens that fit.
        pub max_tokens: u64,
        /// The one as a percentage of the other.
        pub percentage: f64,
        /// What fills it.
        pub categories: Vec<ContextCategory>,
        /// Tokens that fit before the provider's reserve is taken off.
        pub raw_max_tokens: Option<u64>,
        /// The model.
        pub model: Option<String>,
    }

    /// One share of a [`ContextFill`].
    pub struct ContextCategory {
        /// What it holds.
        pub name: String,
        /// Its size.
        pub tokens: u64,
        /// Its share of the context.
        pub percentage: f64,
    }
}

open_enums! {
    /// What prompted a [`ContextUsage`].
    pub enum ContextOrigin {
        Command = "command",
        Live = "live",
        Compact = "compact",
        Snapshot = "snapshot",
    }

    /// Whether a [`ContextUsage`] can be relied on.
    pub enum ContextState {
        Measured = "measured",
        Compacting = "compacting",
        Recalculating = "recalculating",
        /// The runtime could not tell.
        Unmeasured = "unknown",
    }
}
