//! Answers in a Rust type.

mod finding;
mod options;
mod prose;
mod shape;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ade_confine::Receipt;
use ade_protocol::event::TurnStatus;
use ade_protocol::transcript::Reply;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use self::options::{Answered, AskOptions};
use self::shape::Shape;
use super::{Message, Thread};
use crate::util::blocking;
use crate::{Error, ErrorKind, Result};

/// A parser's complaint can quote the whole reply.
const COMPLAINT_BYTES: usize = 500;

impl Thread {
    /// Runs a turn whose reply is a `T`.
    ///
    /// The model is given the type's JSON Schema after the message. The answer is read from the
    /// turn's last message, where it has to stand apart from any prose, have no rival, and fit the
    /// schema. Otherwise the model is told why and asked again, twice at most. The format is asked
    /// for in words: no provider enforces it.
    ///
    /// # Errors
    ///
    /// [`InvalidAnswer`](ErrorKind::InvalidAnswer), with the last reply in [`Error::reply`];
    /// [`InputRequired`](ErrorKind::InputRequired) if the agent asks for something and the thread
    /// has no handler; `invalid_option` for a schema that cannot be checked; those of
    /// [`send`](Self::send) and [`Turn::finish`](crate::Turn::finish).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future interrupts its turn, unless the message has an [id](Message::id) by which
    /// a later call can take it up.
    pub async fn ask<T>(&self, message: impl Into<Message>) -> Result<T>
    where
        T: DeserializeOwned + JsonSchema,
    {
        Ok(self.ask_with(message, AskOptions::new()).await?.value)
    }

    /// As [`ask`](Self::ask), with your own checks and number of tries. It gives the reply too.
    ///
    /// ```no_run
    /// # use ade_client::{AskOptions, Thread};
    /// # async fn example(thread: Thread) -> ade_client::Result<()> {
    /// let options = AskOptions::new().tries(5).check(async |order: u32| match order {
    ///     7 | 8 => Ok(order),
    ///     _ => Err(format!("this customer has no order {order}")),
    /// });
    /// let answered = thread.ask_with("Which order is late?", options).await?;
    /// println!("{} ({} tokens)", answered.value, answered.reply.usage.total_tokens);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`ask`](Self::ask), and `invalid_option` for no tries.
    pub async fn ask_with<T>(
        &self,
        message: impl Into<Message>,
        options: AskOptions<T>,
    ) -> Result<Answered<T>>
    where
        T: DeserializeOwned + JsonSchema,
    {
        let mut message = message.into();
        // `send` checks the rest, but would take the schema for the message's text.
        message.check_not_empty().map_err(|error| error.unsent(true))?;
        if options.tries == 0 {
            return Err(Error::invalid("`tries` is 0; allow at least one").unsent(true));
        }
        let schema = schemars::schema_for!(T);
        let format = format!(
            "\n\nAnswer with one JSON value that fits this JSON Schema, and nothing else:\n{}",
            schema.as_value()
        );
        let shape = blocking(move || Shape::of(schema)).await;
        let shape = Arc::new(shape.map_err(|error| error.unsent(true))?);
        let (mut tried, id) = (0, message.id.clone());
        loop {
            let reply = self.run_unattended(message.with_hidden_suffix(&format)).await;
            // A correction that fails does so after the message has gone.
            let reply = reply.map_err(|it| if tried > 0 { it.unsent(false) } else { it })?;
            tried += 1;
            let (shape, text) = (shape.clone(), reply.last_message.clone());
            let json = blocking(move || Ok(fitting_json(&text, &shape))).await?;
            let complaint = match accepted(json, &options).await {
                Ok(value) => return Ok(Answered { value, reply }),
                Err(complaint) => complaint,
            };
            let complaint = complaint.trim_end().trim_end_matches('.');
            if tried == options.tries {
                let error = Error::refused(format!(
                    "the model's answer could not be used in try {tried} of {tried}: {complaint}; \
                     simplify the type, describe its fields, or allow more tries"
                ));
                // The same id would give the same answers.
                let error = error.of_kind(ErrorKind::InvalidAnswer).retryable(id.is_none());
                return Err(error.with_reply(reply));
            }
            message = Message::new(format!("That answer could not be used: {complaint}."));
            // A repeated `ask` finds its corrections as it finds its message.
            message.id = id.as_ref().map(|id| Receipt::digest(format!("{id} {tried} {complaint}")));
        }
    }

    /// Runs a turn that has to complete, with nobody but the handler to answer its requests.
    async fn run_unattended(&self, message: Message) -> Result<Reply> {
        let mut turn = self.begin(message, true).await?;
        if turn.waits_for_input().await {
            turn.interrupt().await?;
            let message = "the agent asked for an approval or an answer, so its turn was stopped; \
                           open the thread with `on_request`, or allow the tool";
            return Err(Error::refused(message).of_kind(ErrorKind::InputRequired));
        }
        let reply = turn.finish().await?;
        if reply.status != TurnStatus::Completed {
            let error = Error::refused("the turn was interrupted before it answered; ask again");
            return Err(error.of_kind(ErrorKind::FailedTurn).with_reply(reply));
        }
        Ok(reply)
    }
}

/// The JSON that is plainly the answer in `message` and fits the schema, or a complaint.
fn fitting_json(message: &str, shape: &Shape) -> Result<String, String> {
    let json = finding::answer_in(message, shape)?;
    shape.check(&serde_json::from_str(json).map_err(brief)?).map_err(brief)?;
    Ok(json.to_owned())
}

async fn accepted<T: DeserializeOwned>(
    json: Result<String, String>,
    options: &AskOptions<T>,
) -> Result<T, String> {
    // From the text, since a `Value` hides a repeated field and rounds a long number.
    let read = || serde_json::from_str(&json?).map_err(brief);
    let Some(check) = &options.check else { return read() };
    // No `T` is held across the wait, so the future is `Send` for every type.
    let checking = check(read()?);
    checking.await
}

fn brief(complaint: impl ToString) -> String {
    let mut complaint = complaint.to_string();
    complaint.truncate(complaint.floor_char_boundary(COMPLAINT_BYTES));
    complaint
}
