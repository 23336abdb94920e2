//! Canonical, validated paths for the ADE agent runtime.
