//! A scriptable stand-in for the ADE agent runtime, for tests.
