//! Support for the loom models.
