//! What chat templates expect from Python, where minijinja does otherwise.

use std::fmt::Write;

use chrono::{DateTime, Datelike};
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Output, State, Value};

pub fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

pub fn print(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    match float_text(value) {
        Some(text) => Ok(output.write_str(&text)?),
        None => minijinja::escape_formatter(output, state, value),
    }
}

pub fn string(value: &Value) -> String {
    float_text(value).unwrap_or_else(|| value.to_string())
}

/// Python's `repr` of a finite float. Rust's turns to exponents at the same sizes, but writes 1e-07 as 1e-7.
fn float_text(value: &Value) -> Option<String> {
    if !value.is_number() || value.is_integer() {
        return None;
    }
    let text = format!("{:?}", f64::try_from(value.clone()).ok()?);
    Some(match text.split_once('e') {
        Some((digits, exponent)) => format!("{digits}e{:+03}", exponent.parse::<i32>().ok()?),
        None => text,
    })
}

pub fn is_iterable(value: &Value) -> bool {
    !value.is_none() && value.try_iter().is_ok()
}

pub fn is_sequence(value: &Value) -> bool {
    use ValueKind::{Map, Seq, String, Undefined};
    matches!(value.kind(), Seq | String | Map | Undefined)
}

fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

pub fn trim(value: &Value, characters: Option<&str>) -> String {
    let strips = |character| characters.map_or(is_space(character), |set| set.contains(character));
    string(value).trim_matches(strips).into()
}

pub fn call_method(state: &mut State, value: &Value, name: &str, arguments: &[Value]) -> Result<Value, Error> {
    match (value.as_str(), name, arguments) {
        (Some(text), "strip", []) => Ok(text.trim_matches(is_space).into()),
        (Some(text), "lstrip", []) => Ok(text.trim_start_matches(is_space).into()),
        (Some(text), "rstrip", []) => Ok(text.trim_end_matches(is_space).into()),
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, name, arguments),
    }
}

/// Only directives that mean the same in chrono as in C's English locale are let through.
pub fn strftime(time_ms: i64, format: &str) -> Result<String, Error> {
    let mut characters = format.chars();
    while characters.any(|character| character == '%') {
        let directive = characters.find(|&character| character != '-');
        if !directive.is_some_and(|letter| "aAbBcdDeFHIjmMpRSTuwxXyYzZ%".contains(letter)) {
            return Err(Error::new(ErrorKind::UnknownFunction, format!("strftime_now does not know {format:?}")));
        }
    }
    let time = DateTime::from_timestamp_millis(time_ms).filter(|time| (1970..=9999).contains(&time.year()));
    let time = time.ok_or_else(|| invalid(format!("{time_ms} ms is outside the years 1970 to 9999")))?;
    let mut text = String::new();
    write!(text, "{}", time.format(format)).map_err(|_| invalid(format!("strftime_now cannot write {format:?}")))?;
    Ok(text)
}

/// Python's `json.dumps`, with `ensure_ascii` off unless it is asked for.
pub fn tojson(state: &mut State, value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    let separators: Option<Vec<String>> = options.get("separators")?;
    let (comma, colon) = match separators.as_deref() {
        None => (if indent.is_some() { "," } else { ", " }, ": "),
        Some([comma, colon]) => (comma.as_str(), colon.as_str()),
        Some(_) => return Err(invalid("tojson takes two separators")),
    };
    let flag = |name| options.get(name).map(|flag: Option<bool>| flag == Some(true));
    let (ensure_ascii, sort_keys) = (flag("ensure_ascii")?, flag("sort_keys")?);
    options.assert_all_used()?;
    let mut writer = JsonWriter { state, text: String::new(), indent, comma, colon, ensure_ascii, sort_keys };
    writer.value(value, 0)?;
    Ok(writer.text)
}

struct JsonWriter<'a, 'template, 'environment> {
    state: &'a mut State<'template, 'environment>,
    text: String,
    indent: Option<usize>,
    comma: &'a str,
    colon: &'a str,
    ensure_ascii: bool,
    sort_keys: bool,
}

impl JsonWriter<'_, '_, '_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        // Lists that share their items can be exponentially longer than the steps that built them.
        self.state.consume_fuel(1)?;
        match value.kind() {
            ValueKind::None => self.text.push_str("null"),
            ValueKind::Bool => self.text.push_str(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number => self.text.push_str(&string(value)),
            ValueKind::String => self.quoted(&string(value)),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.container(value, depth)?,
            kind => {
                return Err(invalid(format!("tojson cannot write a value that is {kind}")));
            }
        }
        Ok(())
    }

    fn container(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        let is_map = value.kind() == ValueKind::Map;
        let mut items: Vec<Value> = value.try_iter()?.collect();
        if is_map && self.sort_keys {
            items.sort();
        }
        self.text.push(if is_map { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            self.text.push_str(if index > 0 { self.comma } else { "" });
            self.new_line(depth + 1);
            if is_map {
                self.quoted(&string(item));
                self.text.push_str(self.colon);
                self.value(&value.get_item(item)?, depth + 1)?;
            } else {
                self.value(item, depth + 1)?;
            }
        }
        if !items.is_empty() {
            self.new_line(depth);
        }
        self.text.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = self.indent {
            self.text.push('\n');
            self.text.push_str(&" ".repeat(indent.saturating_mul(depth)));
        }
    }

    fn quoted(&mut self, text: &str) {
        for character in serde_json::Value::from(text).to_string().chars() {
            if self.ensure_ascii && character > '~' {
                let escape = |unit: &u16| format!("\\u{unit:04x}");
                self.text.extend(character.encode_utf16(&mut [0; 2]).iter().map(escape));
            } else {
                self.text.push(character);
            }
        }
    }
}
