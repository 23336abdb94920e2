//! Wire types, tolerant decoding and transcript folds for the ADE agent runtime.
