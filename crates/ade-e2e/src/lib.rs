//! The scripted model and the end-to-end suite.
