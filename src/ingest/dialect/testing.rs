//! Helpers for the tests of the dialects.
