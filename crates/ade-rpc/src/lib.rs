//! One JSON-RPC connection to the ADE agent runtime.
