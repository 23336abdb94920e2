//! Finds, downloads, starts and stops the ADE agent runtime.
