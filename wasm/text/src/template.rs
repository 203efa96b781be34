use std::error::Error as _;
use std::{fmt, io};

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, Value};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use crate::{python, refusal, utf8};

/// Renders `source` with `variables`, a JSON object.
#[wasm_bindgen]
pub fn render(
    source: &[u8],
    variables: &[u8],
    time_ms: f64,
    steps: f64,
    depth: usize,
    output_bytes: usize,
) -> Result<Vec<u8>, String> {
    let mut environment = environment(time_ms as i64);
    environment.set_fuel(Some(steps as u64));
    environment.set_recursion_limit(depth);
    let template = environment
        .template_from_str(utf8(source)?)
        .map_err(|error| refusal("bad-model", format!("the chat template cannot be loaded: {error}")))?;

    let mut output = Bounded { bytes: Vec::new(), limit: output_bytes };
    let Err(error) = template.render_captured_to(parse(variables)?, &mut output) else {
        return Ok(output.bytes);
    };
    let past = |limit: String| refusal("local-limit", format!("the chat template is past the limit of {limit}"));
    let cause = root_cause(&error);
    Err(match cause.kind() {
        _ if cause.source().is_some_and(|source| source.is::<Raised>()) => refusal(
            "bad-input",
            format!("the chat template refuses this conversation: {}", cause.detail().unwrap_or_default()),
        ),
        ErrorKind::OutOfFuel => past(format!("{steps} steps")),
        ErrorKind::WriteFailure => past(format!("{output_bytes} bytes of output")),
        _ if cause.detail() == Some("recursion limit exceeded") => past(format!("{depth} in depth")),
        ErrorKind::UnknownFilter
        | ErrorKind::UnknownTest
        | ErrorKind::UnknownFunction
        | ErrorKind::TemplateNotFound => refusal("bad-model", format!("the chat template cannot be used: {cause}")),
        _ => refusal("bad-input", format!("the chat template fails on this conversation: {cause}")),
    })
}

/// The environment that transformers gives to chat templates.
fn environment<'source>(time_ms: i64) -> Environment<'source> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    environment.set_syntax(syntax.expect("the default delimiters"));
    environment.set_formatter(python::print);
    environment.set_unknown_method_callback(python::call_method);
    environment.add_filter("string", python::string);
    environment.add_filter("tojson", python::tojson);
    environment.add_filter("trim", python::trim);
    environment.add_test("iterable", python::is_iterable);
    environment.add_test("sequence", python::is_sequence);
    environment.add_function("raise_exception", raise_exception);
    environment.add_function("strftime_now", move |format: &str| python::strftime(time_ms, format));
    environment
}

fn parse(variables: &[u8]) -> Result<Value, String> {
    let mut json = serde_json::Deserializer::from_slice(variables);
    // The request's parser has bounded the depth, and the variables wrap what it let through.
    json.disable_recursion_limit();
    Value::deserialize(&mut json)
        .map_err(|error| refusal("bad-input", format!("a message or template argument cannot be used: {error}")))
}

fn root_cause(error: &Error) -> &Error {
    let inner = error.source().and_then(|source| source.downcast_ref());
    inner.map_or(error, root_cause)
}

/// Tells a template's own exception from the engine's, whatever its message says.
#[derive(Debug)]
struct Raised;

impl std::error::Error for Raised {}

impl fmt::Display for Raised {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("raised by the template")
    }
}

fn raise_exception(message: &Value) -> Result<Value, Error> {
    Err(python::invalid(message).with_source(Raised))
}

struct Bounded {
    bytes: Vec<u8>,
    limit: usize,
}

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() > self.limit - self.bytes.len() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
