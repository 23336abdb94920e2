//! The durable thread store and usage ledger of ade-sdk.
