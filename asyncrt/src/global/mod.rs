//! The global device, and the device that a library should use.
