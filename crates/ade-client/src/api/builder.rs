//! Setting a client up and starting it.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ade_confine::Setup;
use ade_paths::Home;
use ade_protocol::config::{Headers, Instructions, Price, Provider};
use ade_runtime::{DownloadProgress, Endpoint, Environment, Logins, PackagedRuntime, Resolver};
use futures_util::FutureExt;

use super::Ade;
use crate::connection::{self, AutoRestart, Hub, Rules, Source};
use crate::driver::{AfterTool, Audit, Keeper, LoadLimits, ToolRecord, UsageLimitPolicy};
use crate::setup::{Context, Defaults, Disk, check_instructions, check_prices};
use crate::util::{blocking, boxed};
use crate::{Error, Result};

/// Sets a client up. [`Ade::builder`] makes one.
///
/// The runtime is the first of: a pinned one, an installed `@ade-dev/runtime-*` package, an
/// earlier download in the home, `ade` on `PATH`, and a new download.
///
/// ```no_run
/// # use ade_client::Ade;
/// # async fn example() -> ade_client::Result<()> {
/// let ade = Ade::builder("./.ade")
///     .runtime("./vendor/ade-runtime")
///     .auto_restart(true)
///     .start()
///     .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct AdeBuilder {
    home: PathBuf,
    attach: Option<PathBuf>,
    resolver: Resolver,
    environment: Environment,
    setup: Setup,
    rules: Rules,
    defaults: Defaults,
    on_usage_limit: UsageLimitPolicy,
    after_tool: Option<AfterTool>,
    load: LoadLimits,
}

/// Declares setters that hand their arguments to one of the builder's parts.
macro_rules! forward {
    ($part:ident: $($(#[$doc:meta])* $name:ident => $to:ident($($arg:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $($arg: $type),*) -> Self {
            self.$part = self.$part.$to($($arg),*);
            self
        }
    )*};
}

impl AdeBuilder {
    pub(super) fn new(home: PathBuf) -> Self {
        Self {
            home,
            attach: None,
            resolver: Resolver::new(),
            environment: Environment::new(),
            setup: Setup::default(),
            rules: Rules {
                auto_restart: false.into(),
                require_compatible_runtime: false,
                logins: Logins::Machine,
            },
            after_tool: None,
            load: LoadLimits::default(),
            defaults: Defaults {
                audits: false,
                instructions: None,
                mcp_headers: None,
                resolve_secret: None,
                poll_interval: Duration::from_secs(30),
                prices: Arc::default(),
            },
            on_usage_limit: UsageLimitPolicy::Wait,
        }
    }

    forward! { resolver:
        /// Pins a binary, or a folder with the npm package's layout. Nothing else is tried.
        runtime => runtime(path: impl Into<PathBuf>);
        /// The native tree of a pinned binary. It defaults to the parent of its node modules.
        runtime_root => runtime_root(dir: impl Into<PathBuf>);
        /// The modules of a pinned binary. They default to `node_modules` in its root.
        runtime_node_modules => runtime_node_modules(dir: impl Into<PathBuf>);
        /// Pins what [`resolve_packaged_runtime`](crate::resolve_packaged_runtime) found.
        /// `None` changes nothing, so a development build goes on looking.
        packaged => packaged(runtime: impl Into<Option<PackagedRuntime>>);
        /// Where the search for an installed package starts. By default, the executable's folder.
        search_from => search_from(dir: impl Into<PathBuf>);
        /// Whether the runtime may be downloaded; it may by default. `false` also stops the runtime
        /// from fetching providers, unless [`provider_downloads`](Self::provider_downloads) is set.
        allow_download => allow_download(allow: bool);
        /// Which release is downloaded: `latest`, the default, or a tag such as `v1.2.82`.
        channel => channel(channel: impl Into<String>);
        /// A mirror that serves `latest/download/<asset>` and `download/<tag>/<asset>`.
        release_url => release_url(url: impl Into<String>);
        /// How long a download may wait for a connection or its next bytes. 30 s by default.
        download_stall_limit => download_stall_limit(limit: Duration);
        /// Is told how a download advances. It must not block.
        on_download_progress
            => on_download_progress(report: impl Fn(DownloadProgress) + Send + Sync + 'static);
    }

    forward! { environment:
        /// Sets a variable for the runtime and its providers. Of the host's own, they get only the
        /// basic ones, sign-ins, proxies and certificates. See also [`pass_env`](Self::pass_env).
        env => set(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>);
        /// Keeps one of the host's variables from the runtime.
        env_remove => remove(name: impl AsRef<OsStr>);
        /// Keeps all of the host's variables from the runtime. What [`env`](Self::env) sets stays.
        env_clear => clear();
        /// Whether the runtime may fetch provider programs into `~/.ade/tools`.
        provider_downloads => provider_downloads(allow: bool);
        /// Whether the runtime and providers may send analytics and error reports. Off by default.
        analytics => analytics(allow: bool);
        /// Whether the runtime may register with its vendor's relay. Off by default.
        relay => relay(allow: bool);
    }

    /// Whose provider sign-ins are used. By default, the machine user's own. Isolated ones are
    /// `unsupported` on a runtime that another client has started without them.
    pub fn logins(mut self, logins: Logins) -> Self {
        self.rules.logins = logins;
        self
    }

    /// Lets the agent's commands and stdio servers have a variable: one of the host's, or one given
    /// to [`env`](Self::env). A name that ends in `*` is a prefix, so `"*"` passes them all.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.setup.passed.push(name.into());
        self
    }

    /// Whether the runtime and providers may ask the model for titles, status lines and suggestions.
    /// Those requests are billed, and no usage event shows them. Off by default: a thread is then
    /// named after its first message.
    pub fn side_requests(mut self, allow: bool) -> Self {
        self.setup.side_requests = allow;
        self
    }

    /// Sets several variables, as [`env`](Self::env) does.
    pub fn envs(
        self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        variables.into_iter().fold(self, |builder, (name, value)| builder.env(name, value))
    }

    /// Connects to the runtime that listens on this socket or pipe, and never starts or stops one.
    pub fn attach(mut self, endpoint: impl Into<PathBuf>) -> Self {
        let endpoint = endpoint.into();
        // A reconnect has to find it after the host has changed its directory.
        self.attach = Some(std::path::absolute(&endpoint).unwrap_or(endpoint));
        self
    }

    /// The instructions of each new thread that is given none of its own.
    pub fn instructions(mut self, instructions: impl Into<Instructions>) -> Self {
        self.defaults.instructions = Some(instructions.into());
        self
    }

    /// What a model's tokens cost where its provider reports no cost, as none does on runtime
    /// 1.2.77. A limit on cost needs this on every provider but Claude, which has its own estimate.
    ///
    /// The model is named by its id in the catalog, as [`Thread::model`](crate::Thread::model) gives
    /// it. The price also counts for what threads have already spent on that model.
    pub fn price(mut self, model_id: impl Into<String>, price: Price) -> Self {
        Arc::make_mut(&mut self.defaults.prices).0.insert(model_id.into(), price);
        self
    }

    /// Supplies the headers of a thread's MCP server, given the key and the server's name.
    ///
    /// Header values are never stored, so this is asked at every create, resume, restart and turn, for
    /// each server that was not given values in a call. A new value restarts the provider, and before
    /// runtime 1.2.81 takes a new session. It has 30 s; an empty map changes nothing.
    pub fn mcp_headers<F>(
        mut self,
        supply: impl Fn(String, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Headers> + Send + 'static,
    {
        self.defaults.mcp_headers = Some(Arc::new(move |key, server| supply(key, server).boxed()));
        self
    }

    /// Supplies the API key of a thread's [`credential`](crate::OpenOptions::credential), given the
    /// provider and that id. The runtime then keeps it only in its memory.
    ///
    /// It is asked at every create, resume and restart, and has 30 s. `None` is `invalid_option`
    /// for a new thread, and `unsupported` for one that exists.
    pub fn resolve_secret<F>(
        mut self,
        resolve: impl Fn(Provider, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        self.defaults.resolve_secret = Some(Arc::new(move |of, id| resolve(of, id).boxed()));
        self
    }

    /// Whether, and how, a lost connection or runtime is brought back. Off by default, but a
    /// runtime that has frozen is replaced either way.
    pub fn auto_restart(mut self, policy: impl Into<AutoRestart>) -> Self {
        self.rules.auto_restart = policy.into();
        self
    }

    /// Whether a runtime outside the supported range is an error. By default it is a warning.
    pub fn require_compatible_runtime(mut self, require: bool) -> Self {
        self.rules.require_compatible_runtime = require;
        self
    }

    /// What is done when a provider's usage limit stops a turn.
    pub fn on_usage_limit(mut self, policy: UsageLimitPolicy) -> Self {
        self.on_usage_limit = policy;
        self
    }

    /// How many threads run a turn at a time: 16 by default. Each has a provider's process, so this
    /// bounds memory. Further messages wait in order.
    ///
    /// A turn that waits for consent keeps its place, so give it a
    /// [time limit](crate::OpenOptions::turn_timeout). What a tool, a hook or a handler sends does
    /// not wait.
    pub fn max_running_turns(mut self, limit: usize) -> Self {
        self.load.running = limit;
        self
    }

    /// How many messages wait for a [place](Self::max_running_turns): 256 by default. One more fails
    /// at once, with [`Overloaded`](crate::ErrorKind::Overloaded).
    pub fn max_waiting_turns(mut self, limit: usize) -> Self {
        self.load.waiting = limit;
        self
    }

    /// How long a message waits for a [place](Self::max_running_turns) before it fails with
    /// [`Overloaded`](crate::ErrorKind::Overloaded): 10 minutes by default.
    pub fn max_turn_wait(mut self, limit: Duration) -> Self {
        self.load.wait = limit;
        self
    }

    /// How often a stream of provider or model changes asks the runtime: 30 s by default, and 10 ms
    /// at the least.
    pub fn catalog_poll_interval(mut self, interval: Duration) -> Self {
        self.defaults.poll_interval = interval.max(Duration::from_millis(10));
        self
    }

    /// Gives `record` each tool call of every thread once it has ended, refused ones included.
    ///
    /// The records come one at a time and in order. None is dropped, they hold up no turn, and
    /// [`Ade::dispose`] waits up to 30 seconds for the last. Threads then have no subagents, and
    /// one whose provider cannot show every call is `unsupported`.
    pub fn after_tool<F>(mut self, record: impl Fn(ToolRecord) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.defaults.audits = true;
        Self { after_tool: Some(Arc::new(move |one| Box::pin(record(one)))), ..self }
    }

    /// Starts the runtime, or adopts the one that already serves this home, and connects.
    ///
    /// It needs a tokio runtime with I/O and time enabled, on which the client then lives.
    ///
    /// # Errors
    ///
    /// `invalid_option`; `binary_not_found`, `runtime_unavailable`, `download_failed` or
    /// `checksum_mismatch` when there is no runtime to run; `spawn_failed`, `connect_failed` or
    /// `handshake_failed` when it does not come up; `runtime_incompatible`; `unsupported`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future cancels a download, and ends any process that it started.
    pub async fn start(self) -> Result<Ade> {
        self.launch().await
    }

    #[boxed]
    async fn launch(self) -> Result<Ade> {
        let Self {
            home,
            attach,
            resolver,
            environment,
            setup,
            rules,
            defaults,
            on_usage_limit,
            after_tool,
            load,
        } = self;
        if load.running == 0 {
            return Err(Error::invalid(
                "`max_running_turns` is 0, so no turn could run; allow one",
            ));
        }
        let tokio = tokio::runtime::Handle::try_current().map_err(|cause| {
            Error::invalid("the client needs a tokio runtime; start it in one").caused_by(cause)
        })?;
        defaults.instructions.as_ref().map(check_instructions).transpose()?;
        check_prices(&defaults.prices)?;
        let open = move || {
            let home = Home::new(home)?;
            Ok((Disk::open(&home)?, home))
        };
        let (disk, home) = blocking(open).await?;
        let source = match attach {
            Some(endpoint) => Source::Attached(Endpoint::at(endpoint)),
            None => {
                let environment = environment.logins(rules.logins);
                let binary = resolver.resolve(&home, &environment).await.map_err(Error::runtime)?;
                Source::own(&home, binary, environment, setup)
            }
        };
        let audit = after_tool.map(|hook| Audit::start(hook, &tokio));
        let hub = |sink| Arc::new(Hub::new(home, source, rules, sink, tokio));
        let ade = Ade(Keeper::new(on_usage_limit, audit, load, |sink| {
            Context::new(hub(sink), disk, defaults)
        }));
        connection::start(ade.hub(), ade.client().clone()).await?;
        super::threads::erase_abandoned(ade.client()).await;
        Ok(ade)
    }
}

impl fmt::Debug for AdeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdeBuilder")
            .field("home", &self.home)
            .field("attach", &self.attach)
            .field("resolver", &self.resolver)
            .field("environment", &self.environment)
            .field("setup", &self.setup)
            .field("auto_restart", &self.rules.auto_restart)
            .finish_non_exhaustive()
    }
}
