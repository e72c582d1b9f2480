//! `engine` runs the real default model. `library` pulls a tiny generated one from a loopback hub.

mod engine;
mod hub;
mod library;
mod onnx;
mod tiny;
