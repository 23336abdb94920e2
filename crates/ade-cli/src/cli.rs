//! The command line.

use std::path::PathBuf;

use clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand as NoArguments;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::client::Options;
use crate::failure::{Failure, Outcome};
use crate::open::name_and_value;
use crate::{accounts, chat, models, send, serve, threads};

const EXAMPLES: &str = "\
Examples:
  ade-chat chat ideas                         Talk; the same key resumes later
  git diff | ade-chat send k 'Review this'    Send a text and standard input, print the reply
  ade-chat history ideas > ideas.md           The conversation as Markdown
  ade-chat doctor                             Find out why something does not work";

/// Durable, named conversations with Claude, Codex, OpenCode and other agents
#[derive(Parser)]
#[command(name = "ade-chat", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) options: Options,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Send one message and stream the reply; a new key begins a thread
    Send(send::Args),
    /// Talk to a thread in the terminal; a new key, or none, begins one
    Chat(chat::Args),
    /// List the threads, most recently active first
    List,
    /// Print a thread's whole transcript as JSON Lines
    Export(Key),
    /// Print a thread's conversation, for reading
    History(Key),
    /// Print an export as Markdown; needs no runtime
    Render {
        /// What `export` wrote, or - for standard input
        #[arg(default_value = "-", hide_default_value = true)]
        file: PathBuf,
    },
    /// Show what a thread has spent
    Usage(Key),
    /// Change or clear a thread's budget
    Budget(threads::BudgetArgs),
    /// Make a new thread that has another's conversation so far, and its options
    Fork(threads::ForkArgs),
    /// Mark a thread as archived; its key and transcript stay
    Archive(Key),
    /// Take a thread out of the archive
    Unarchive(Key),
    /// Erase a thread with its transcript and its own folder, for good
    Delete(Key),
    /// List the models that a thread can use
    Models(models::Args),
    /// Sign in to a provider, or add a further account of its
    Login(accounts::LoginArgs),
    /// List the providers' accounts, and how much of each plan is left
    Accounts(accounts::Args),
    /// Check the runtime and the providers, and say how to fix what is wrong
    Doctor,
    /// Serve a chat page on 127.0.0.1 and print its address
    Serve(serve::Args),
    /// End the runtime that --keep-alive has kept
    Stop,
    /// The process behind --keep-alive
    #[command(hide = true)]
    Keeper,
    /// Print a script that completes commands and options in a shell
    Completions { shell: Shell },
}

#[derive(clap::Args)]
pub(crate) struct Key {
    /// The thread's name
    pub(crate) key: String,
}

impl Cli {
    pub(crate) fn read() -> Outcome<Self> {
        let matches = grammar().try_get_matches().map_err(refusal)?;
        let mut cli = Self::from_arg_matches(&matches).map_err(refusal)?;
        let levels = [Some(&matches), matches.subcommand().map(|(_, matches)| matches)];
        let variables = levels.into_iter().filter_map(|level| level?.get_many("env"));
        cli.options.env = variables.flatten().cloned().collect();
        let passed = levels.into_iter().filter_map(|level| level?.get_many("pass-env"));
        cli.options.pass_env = passed.flatten().cloned().collect();
        let prices = levels.into_iter().filter_map(|level| level?.get_many("price"));
        cli.options.prices = prices.flatten().cloned().collect();
        Ok(cli)
    }

    pub(crate) fn completions(shell: Shell) -> String {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut grammar(), "ade-chat", &mut script);
        String::from_utf8_lossy(&script).into_owned()
    }
}

/// These are declared at both levels: as globals, those after the command would replace those
/// before it.
fn grammar() -> clap::Command {
    let env = Arg::new("env")
        .long("env")
        .value_name("NAME=VALUE")
        .action(ArgAction::Append)
        .value_parser(name_and_value)
        .help_heading(Options::HEADING)
        .help("Set a variable for the runtime and its providers; may be repeated");
    let pass_env = Arg::new("pass-env")
        .long("pass-env")
        .value_name("NAME")
        .action(ArgAction::Append)
        .help_heading(Options::HEADING)
        .help("Let the agent's commands have a variable, or with '*' all; may be repeated");
    let price = Arg::new("price")
        .long("price")
        .value_name("MODEL=IN,OUT[,CACHE_READ,CACHE_WRITE]")
        .action(ArgAction::Append)
        .value_parser(crate::client::model_and_price)
        .help_heading(Options::HEADING)
        .help("A model's dollars for a million tokens, for --max-cost; may be repeated");
    let repeated = [env, pass_env, price];
    Cli::command().args(&repeated).mut_subcommands(|command| command.args(&repeated))
}

fn refusal(error: clap::Error) -> Failure {
    if !error.use_stderr() || error.kind() == NoArguments {
        error.exit();
    }
    Failure::Usage(error.to_string().trim_start_matches("error: ").trim_end().to_owned())
}

#[test]
fn the_grammar_is_consistent() {
    grammar().debug_assert();
}
