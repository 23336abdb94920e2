//! The allowlist. A method's scope decides which gates it passes and what its handler is given.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// It names no thread.
    Client,
    /// Its first argument is a key, which the host must allow.
    Key,
    /// The same, and the peer must have opened that key.
    Opened,
    /// It manages accounts, which the host must allow.
    Account,
}

pub(crate) const METHODS: [(Scope, &[&str]); 4] = [
    (
        Scope::Client,
        &[
            "client.subscribe",
            "client.unsubscribe",
            "doctor",
            "models.list",
            "models.refresh",
            "providers.capabilities",
            "providers.refresh",
            "providers.status",
            "providers.subscribe",
            "providers.unsubscribe",
            "thread.unsubscribe",
            "threads.list",
        ],
    ),
    (
        Scope::Key,
        &[
            "thread.export",
            "threads.archive",
            "threads.delete",
            "threads.get",
            "threads.open",
            "threads.unarchive",
        ],
    ),
    (
        Scope::Opened,
        &[
            "thread.approve",
            "thread.editLast",
            "thread.history",
            "thread.historyPage",
            "thread.interrupt",
            "thread.pendingApprovals",
            "thread.queue.cancel",
            "thread.queue.cancelDispatched",
            "thread.queue.dispatch",
            "thread.queue.edit",
            "thread.queue.list",
            "thread.queue.move",
            "thread.queue.restore",
            "thread.recover",
            "thread.resolveUnprocessed",
            "thread.respond",
            "thread.retry",
            "thread.rows.older",
            "thread.rows.subscribe",
            "thread.send",
            "thread.setModel",
            "thread.slashCommands",
            "thread.steer",
            "thread.stopTask",
            "thread.subscribe",
            "thread.switchAccount",
            "thread.update",
            "thread.usage",
            "thread.usageLimit.continueOnAlternate",
            "thread.usageLimit.resumeNow",
        ],
    ),
    (
        Scope::Account,
        &[
            "accounts.add",
            "accounts.list",
            "accounts.refresh",
            "accounts.remove",
            "accounts.rename",
            "accounts.setDefault",
            "accounts.signIn",
            "accounts.signInCancel",
            "accounts.signInStatus",
            "accounts.signInSubmitCode",
            "accounts.signOut",
            "credentials.add",
            "credentials.list",
            "credentials.remove",
            "credentials.verify",
            "presets.add",
            "presets.list",
            "presets.remove",
            "presets.update",
        ],
    ),
];
