//! The error codes, spelt as the TypeScript client spells them.

open_enums! {
    /// What went wrong, in terms that stay the same across clients and releases.
    pub enum ErrorCode {
        /// The runtime's version is outside the supported range, and the host required one inside.
        RuntimeIncompatible = "runtime_incompatible",
        /// A pinned binary, or its native modules, are not where the host said.
        BinaryNotFound = "binary_not_found",
        /// The runtime could not be downloaded or unpacked.
        DownloadFailed = "download_failed",
        /// A download could not be verified.
        ChecksumMismatch = "checksum_mismatch",
        /// The runtime could not be started, or exited while starting.
        SpawnFailed = "spawn_failed",
        /// The runtime's socket could not be reached.
        ConnectFailed = "connect_failed",
        /// The runtime did not complete the handshake.
        HandshakeFailed = "handshake_failed",
        /// The runtime refused or failed a call, or a turn failed.
        RpcError = "rpc_error",
        /// The runtime did not answer in time. The call may still take effect.
        RpcTimeout = "rpc_timeout",
        /// The connection to the runtime is down.
        TransportClosed = "transport_closed",
        /// The runtime sent, or the home holds, something unreadable.
        ProtocolError = "protocol_error",
        /// No thread has that key.
        ThreadNotFound = "thread_not_found",
        /// An argument was refused.
        InvalidOption = "invalid_option",
        /// No runtime is installed and downloads are off.
        RuntimeUnavailable = "runtime_unavailable",
        /// The request was already answered, or never existed.
        ApprovalNotFound = "approval_not_found",
        /// A bridge's host refused the call.
        Unauthorized = "unauthorized",
        /// The client was disposed, or is shutting down.
        Disposed = "disposed",
        /// A turn is running. Nothing was changed.
        TurnInFlight = "turn_in_flight",
        /// This runtime or provider cannot do that.
        Unsupported = "unsupported",
        /// A sign-in has failed, was cancelled or has expired.
        SignInFailed = "sign_in_failed",
    }
}
